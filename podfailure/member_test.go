package podfailure_test

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuwarden/gpuwarden/podfailure"
)

type (
	labels = map[string]string
	chain  = []podfailure.Owner
)

func owner(apiVersion, kind, name string) podfailure.Owner {
	return podfailure.Owner{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID(name + "-uid")}
}

func owned(set labels, owners chain) *corev1.Pod {
	p := pod("p", corev1.PodRunning)
	p.Labels = set
	if len(owners) > 0 {
		o := owners[0]
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name, UID: o.UID, Controller: new(true)}}
	}
	return p
}

func merge(sets ...labels) labels {
	all := labels{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

var (
	job    = owner("batch/v1", "Job", "job")
	jobSet = owner("jobset.x-k8s.io/v1alpha2", "JobSet", "set")

	jobLabels    = labels{"batch.kubernetes.io/controller-uid": "job-uid", "batch.kubernetes.io/job-completion-index": "3"}
	jobSetLabels = merge(jobLabels, labels{
		"jobset.sigs.k8s.io/jobset-name": "set", "jobset.sigs.k8s.io/jobset-uid": "set-uid", "jobset.sigs.k8s.io/restart-attempt": "2",
		"jobset.sigs.k8s.io/replicatedjob-name": "workers", "jobset.sigs.k8s.io/job-index": "1",
	})
)

func TestIdentify(t *testing.T) {
	type place struct {
		Workload, Attempt, Rank, Family string
		Gang, ReadsConditions           bool
	}
	gang := job
	gang.Gang = true
	kubeflow := func(kind string) podfailure.Owner { return owner("kubeflow.org/v1", kind, "kf") }
	kubeflowLabels := labels{"training.kubeflow.org/job-name": "kf", "training.kubeflow.org/replica-type": "worker", "training.kubeflow.org/replica-index": "4"}
	flyte := labels{"flyte.org/managed": "true", "run": "r", "action": "a", "attempt": "1"}
	rayJob, rayCluster := owner("ray.io/v1", "RayJob", "ray"), owner("ray.io/v1", "RayCluster", "cluster")
	lws, sts := owner("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "lws"), owner("apps/v1", "StatefulSet", "sts")
	lwsLabels := func(worker string) labels {
		return labels{"leaderworkerset.sigs.k8s.io/name": "lws", "leaderworkerset.sigs.k8s.io/group-index": "1", "leaderworkerset.sigs.k8s.io/worker-index": worker}
	}
	alone := place{"Pod/p", "p-uid", "", "p-uid", false, false}

	for name, tc := range map[string]struct {
		labels labels
		owners chain
		want   place
	}{
		"a bare pod is its own workload":      {nil, nil, alone},
		"labels alone make no member":         {jobSetLabels, nil, place{"Pod/p", "p-uid", "", "set-uid", false, false}},
		"an unknown kind's pod is alone":      {nil, chain{owner("apps/v1", "ReplicaSet", "rs")}, alone},
		"another group's Job is not known":    {nil, chain{owner("batch.volcano.sh/v1alpha1", "Job", "p")}, alone},
		"each pod of a Job is an attempt":     {jobLabels, chain{job}, place{"Job/job", "p-uid", "3", "job-uid", false, true}},
		"a CronJob's workload is its Job":     {nil, chain{job, owner("batch/v1", "CronJob", "cron")}, place{"Job/job", "p-uid", "", "job-uid", false, true}},
		"an annotated Job is a gang":          {jobLabels, chain{gang}, place{"Job/job", "", "3", "job-uid", true, true}},
		"a JobSet numbers its attempts":       {jobSetLabels, chain{job, jobSet}, place{"JobSet/set", "2", "workers/1/3", "set-uid", true, true}},
		"a TrainJob is above its JobSet":      {jobSetLabels, chain{job, jobSet, owner("trainer.kubeflow.org/v1alpha1", "TrainJob", "set")}, place{"TrainJob/set", "2", "workers/1/3", "set-uid", true, true}},
		"PyTorchJob":                          {kubeflowLabels, chain{kubeflow("PyTorchJob")}, place{"PyTorchJob/kf", "", "worker/4", "kf", true, false}},
		"TFJob":                               {kubeflowLabels, chain{kubeflow("TFJob")}, place{"TFJob/kf", "", "worker/4", "kf", true, false}},
		"an MPIJob's launcher, under a Job":   {merge(jobLabels, kubeflowLabels), chain{job, kubeflow("MPIJob")}, place{"MPIJob/kf", "", "worker/4", "kf", true, false}},
		"a RayJob's attempt is its cluster":   {labels{"ray.io/cluster": "cluster", "ray.io/group": "gpu"}, chain{rayCluster, rayJob}, place{"RayJob/ray", "cluster-uid", "gpu", "cluster", true, false}},
		"a RayJob's submitter is in none":     {jobLabels, chain{job, rayJob}, place{"Job/job", "p-uid", "3", "job-uid", false, true}},
		"a leader starts its group's attempt": {lwsLabels("0"), chain{sts, lws}, place{"LeaderWorkerSet/lws", "p-uid", "1/0", "lws", true, false}},
		"a worker's attempt is its leader":    {lwsLabels("2"), chain{sts, owner("v1", "Pod", "leader"), sts, lws}, place{"LeaderWorkerSet/lws", "leader-uid", "1/2", "lws", true, false}},
		"Flyte's labels narrow the attempt":   {merge(jobSetLabels, flyte), chain{job, jobSet}, place{"JobSet/set", "2/r/a/1", "workers/1/3", "set-uid", true, true}},
		"a blank one never widens it":         {merge(jobSetLabels, flyte, labels{"run": " "}), chain{job, jobSet}, place{"JobSet/set", "p-uid", "workers/1/3", "set-uid", false, true}},
		"they mean nothing outside Flyte":     {merge(jobSetLabels, labels{"run": "r"}), chain{job, jobSet}, place{"JobSet/set", "2", "workers/1/3", "set-uid", true, true}},
	} {
		t.Run(name, func(t *testing.T) {
			for which, set := range map[string]labels{"all labels": tc.labels, "trimmed labels": podfailure.WorkloadLabels(tc.labels)} {
				p := owned(set, tc.owners)
				m := podfailure.Identify(p, tc.owners)
				same(t, which, tc.want, place{m.Workload.Kind + "/" + m.Workload.Name, m.Attempt, m.Rank, podfailure.Family(p), m.Gang, m.Kind.ReadsConditions})
			}
		})
	}
}

func TestKnownOwners(t *testing.T) {
	same(t, "a bare pod", nil, podfailure.KnownOwners(owned(jobSetLabels, nil)))
	same(t, "a Job's pod", chain{job}, podfailure.KnownOwners(owned(jobLabels, chain{job})))
	same(t, "a JobSet's pod", chain{job, jobSet}, podfailure.KnownOwners(owned(jobSetLabels, chain{job})))
}

func TestWorkloadLabelsDropsTheRest(t *testing.T) {
	same(t, "WorkloadLabels()", jobSetLabels, podfailure.WorkloadLabels(merge(jobSetLabels, labels{"team": "x", "run": "r"})))
}

func TestOwnFailureOfEachKind(t *testing.T) {
	got := map[string]string{}
	for _, kind := range podfailure.WorkloadKinds() {
		if got[kind.Kind] = kind.FailureCode; kind.Permanent {
			got[kind.Kind] += ", permanent"
		}
	}
	same(t, "failure codes", map[string]string{
		"Job": "", "JobSet": "", "TrainJob": "", "LeaderWorkerSet": "", "RayJob": "TaskFailedWithError, permanent",
		"PyTorchJob": "DownstreamSystemError", "TFJob": "DownstreamSystemError", "MPIJob": "DownstreamSystemError",
	}, got)
}
