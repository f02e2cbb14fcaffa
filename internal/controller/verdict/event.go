package verdict

import (
	eventsv1 "k8s.io/api/events/v1"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gpuwarden/gpuwarden/podfailure"
)

// trimEvent keeps out of the cache a note that would not be read.
func trimEvent(event *eventsv1.Event) {
	if len(event.Note) > podfailure.MaxNote {
		ctrllog.Log.Info("Ignoring an Event whose note is over 4 KiB; have its emitter shorten it", "namespace", event.Namespace, "name", event.Name)
		event.Note = ""
	}
}
