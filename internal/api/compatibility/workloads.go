package compatibility

import (
	appsv1 "k8s.io/api/apps/v1"
)

func workloads() area {
	return area{
		title: "Workloads",
		inert: []inert{
			inertField("metadata.annotations["+appsv1.DeprecatedRollbackTo+"]", "use `kubectl rollout undo`",
				func(d *appsv1.Deployment) bool { return d.Annotations[appsv1.DeprecatedRollbackTo] != "" }),
		},
		differences: []difference{
			{"The hash in the name of a ReplicaSet or ControllerRevision has upstream's form, but not its value.",
				"Upstream hashes a dump of its Go types, which also changes between its own releases."},
			{"A rolling Deployment adds a new pod only once the old one that it replaces has been deleted, and not just scaled away.",
				"Upstream can exceed maxSurge for a moment. With faster controllers that would show more often."},
			{"A StatefulSet with the OnDelete strategy takes the new revision as `currentRevision` once every pod has it.",
				"Upstream 1.34 goes on reporting the first revision."},
			{"A CronJob without `timeZone` runs in UTC.", "Upstream uses its controller manager's zone, which is UTC in kind and most clusters."},
			{"A Job does not count a pod that had already finished when the Job adopted it.", "Only pods that run under a Job carry its tracking finalizer."},
			{"An owner reference to another namespace gets no `OwnerRefInvalidNamespace` event.",
				"The dependent is collected all the same. The collector keeps no table of every UID with which to tell this case from a missing owner."},
			{"A deleted namespace is emptied at once, and an object that arrives in it late is removed afterwards.", "Upstream first waits five seconds for such objects."},
		},
	}
}
