package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/internal/journal"
	"github.com/coracle/coracle/internal/view"
)

// explainGone explains a pod that no longer exists, or returns nil if there is no trace of it. Its Cause is a journal.Reason.
func explainGone(v *view.View, namespace, name string) *Explanation {
	all, _ := view.List[*corev1.Event](v, namespace)
	all = slices.SortedStableFunc(slices.Values(all), func(a, b *corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	own := events(slices.DeleteFunc(slices.Clone(all), func(event *corev1.Event) bool {
		return event.InvolvedObject.Kind != "Pod" || event.InvolvedObject.Name != name
	}))
	entry := readJournal(v, namespace, name)
	if entry == nil {
		if entry = entryFromEvents(name, own, all); entry == nil {
			return nil
		}
		v.Gap("There is no journal entry for the pod, so this comes from events. They expire, and do not tell who deleted or evicted a pod, or what replaced it.")
	}
	own = slices.DeleteFunc(own, func(event *corev1.Event) bool { return entry.UID != "" && event.InvolvedObject.UID != entry.UID })
	e := &Explanation{Kind: "Pod", Namespace: namespace, Name: name}
	e.is(Cause(entry.Reason), "is gone: %s", ending(v, entry, own))
	e.show("Its end", "It came at %s.", when(entry.At, v.Now))
	if entry.Detail != "" {
		e.show("Its end", "%s", entry.Detail)
	}
	if entry.User != "" && (entry.Reason == journal.Pressure || entry.Reason == journal.Finished) {
		e.show("Its end", "The user %s deleted it afterwards.", entry.User)
	}
	if entry.Client != "" {
		e.show("Its end", "The request named its program as %s.", entry.Client)
	}
	e.succession(v, entry)
	e.recall(v, own)
	return e
}

func readJournal(v *view.View, namespace, name string) (entry *journal.Entry) {
	if !v.Coracle {
		return nil
	}
	body, err := v.Client.CoreV1().RESTClient().Get().AbsPath(journal.Path).Param("namespace", namespace).Param("name", name).
		SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(v.Context)
	if err == nil {
		err = json.Unmarshal(body, &entry)
	}
	if err != nil {
		v.Gap("Could not read the journal at %s: %v", journal.Path, err)
		return nil
	}
	return entry
}

// entryFromEvents makes what it can of a pod's own events and its controller's.
func entryFromEvents(name string, own, all events) *journal.Entry {
	entry := &journal.Entry{Decision: journal.Decision{Reason: journal.Removed}}
	for _, event := range own {
		entry.UID, entry.At, entry.Node = event.InvolvedObject.UID, lastSeen(event), cmp.Or(event.Source.Host, entry.Node)
	}
	for _, event := range all {
		object := event.InvolvedObject
		switch ofPod := object.Kind == "Pod" && object.Name == name && (object.UID == entry.UID || object.UID == ""); {
		case ofPod && event.Reason == "Preempted":
			entry.Reason = journal.Preempted
		case ofPod && event.Reason == "Evicted":
			entry.Decision = journal.Decision{Reason: journal.Pressure, Detail: event.Message}
		case ofPod && event.Reason == "TaintManagerEviction" && strings.HasPrefix(event.Message, "Marking for deletion"):
			entry.Reason = journal.Tainted
		case event.Reason == "SuccessfulCreate" && slices.Contains(strings.Fields(event.Message), name):
			entry.Owner = &metav1.OwnerReference{Kind: object.Kind, Name: object.Name}
		case event.Reason == "SuccessfulDelete" && slices.Contains(strings.Fields(event.Message), name):
			entry.Owner, entry.Reason = &metav1.OwnerReference{Kind: object.Kind, Name: object.Name}, journal.Dismissed
		default:
			continue
		}
		entry.At = lastSeen(event)
	}
	if entry.At.IsZero() {
		return nil
	}
	return entry
}

func ending(v *view.View, entry *journal.Entry, own events) string {
	node, owner := cmp.Or(entry.Node, "its node"), "its controller"
	if entry.Owner != nil {
		owner = entry.Owner.Kind + " " + entry.Owner.Name
	}
	switch entry.Reason {
	case journal.Drained:
		return fmt.Sprintf("the user %s evicted it while %s was cordoned, as a drain does", entry.User, node)
	case journal.EvictedByRequest:
		return fmt.Sprintf("the user %s evicted it from %s", entry.User, node)
	case journal.DeletedByUser:
		return fmt.Sprintf("the user %s deleted it", entry.User)
	case journal.Tainted:
		return "it was evicted by a NoExecute taint on " + node
	case journal.Preempted:
		return fmt.Sprintf("the scheduler preempted it, to make room on %s for %s", node, preemptor(v, entry, own))
	case journal.Pressure:
		return fmt.Sprintf("it was evicted by %s, which was short of a resource or held it to a limit", node)
	case journal.ScaledDown:
		return owner + " deleted it when it was scaled down"
	case journal.RolledOver:
		return owner + " deleted it in a rollout, to make way for another template"
	case journal.Dismissed:
		return owner + " deleted it"
	case journal.OwnerDeleted:
		return "the garbage collector deleted it, because " + owner + " was deleted"
	case journal.NamespaceDeleted:
		return "its namespace was deleted"
	case journal.Stranded:
		return "it was collected, because " + node + " no longer existed"
	case journal.Finished:
		return "it had finished, and was then removed"
	}
	return "it was deleted or evicted, and nothing recorded by whom"
}

// preemptor looks for the pod whose UID the scheduler's event gives.
func preemptor(v *view.View, entry *journal.Entry, own events) string {
	if event := own.latest("Preempted"); event != nil && entry.Node != "" {
		pods, _ := view.Where[*corev1.Pod](v, "", field("spec.nodeName", entry.Node))
		for _, pod := range pods {
			if strings.Contains(event.Message, string(pod.UID)) {
				return fmt.Sprintf("pod %s/%s, which has a higher priority", pod.Namespace, pod.Name)
			}
		}
	}
	return "a pod of higher priority"
}

// succession tells what took a pod's place, and how that is now.
func (e *Explanation) succession(v *view.View, entry *journal.Entry) {
	switch {
	case entry.Successor != "":
		e.show("Replacement", "%s %s then made %s.", entry.Owner.Kind, entry.Owner.Name, entry.Successor)
		if pod, err := view.Get[*corev1.Pod](v, e.Namespace, entry.Successor); err == nil {
			e.show("Replacement", "%s", about(v, pod, explainPod).Summary)
		} else {
			e.show("Replacement", "That has gone as well.")
		}
	case entry.Reason == journal.ScaledDown, entry.Reason == journal.OwnerDeleted, entry.Reason == journal.NamespaceDeleted:
		e.show("Replacement", "None is due.")
	case entry.Owner != nil:
		e.ownerNow(v, entry.Owner)
	default:
		e.show("Replacement", "No controller is known to have owned it, so nothing makes another.")
	}
}

// ownerNow tells how the workload is. That is a ReplicaSet's own controller if it has one, which a rollout's new pods belong to.
func (e *Explanation) ownerNow(v *view.View, owner *metav1.OwnerReference) {
	if owner.Kind == "ReplicaSet" {
		if set, err := view.Get[*appsv1.ReplicaSet](v, e.Namespace, owner.Name); err == nil {
			owner = cmp.Or(metav1.GetControllerOf(set), owner)
		}
	}
	kind := owner.Kind
	if group, _, grouped := strings.Cut(owner.APIVersion, "/"); grouped {
		kind += "." + group // others have a StatefulSet and a Job too
	}
	now, err := Why(v, kind, e.Namespace, owner.Name)
	if err != nil {
		e.show("Replacement", "Its owner cannot be found: %v.", err)
		return
	}
	e.show("Replacement", "%s", now.Summary)
	for _, section := range now.Evidence {
		if section.Title == "ReplicaSets" {
			e.Evidence = append(e.Evidence, section)
		}
	}
}
