package install_test

import (
	"net/http"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/client-go/rest"

	"github.com/gpuwarden/gpuwarden/test/scenario"
)

func TestAgentsHaveAPriorityLevelOfTheirOwn(t *testing.T) {
	s := scenario.New(t)
	node := s.Node()
	level := scenario.Now(s, &flowcontrolv1.PriorityLevelConfiguration{ObjectMeta: named("", "gpuwarden-agent")})
	awaitLevel := func(token, path string, ours bool) {
		client, err := rest.HTTPClientFor(s.ConfigFor(token))
		s.Must(err)
		s.Await(func() error {
			request, err := http.NewRequestWithContext(s.Ctx(), http.MethodGet, s.Config.Host+path, nil)
			s.Must(err)
			response, err := client.Do(request)
			s.Must(err)
			defer response.Body.Close()
			got := response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID)
			return scenario.Unless(got != "" && (got == string(level.UID)) == ours, "%s was served at level %q, and the agents' is %s", path, got, level.UID)
		})
	}
	for _, path := range []string{"/apis/gpuwarden.io/v1alpha1/nodehealths/" + node.Name, "/api/v1/namespaces/" + s.Namespace + "/pods"} {
		awaitLevel(node.Daemons()[0].Token, path, true)
		awaitLevel(s.System.Daemons()[0].Token, path, false)
	}

	without := render(t, s, "agent: {concurrencyShares: 0}")
	if without["FlowSchema/gpuwarden-agent"]+without["PriorityLevelConfiguration/gpuwarden-agent"] != "" {
		t.Error("the chart has a priority level with no shares")
	}
}
