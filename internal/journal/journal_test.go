package journal

import (
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pt "github.com/coracle/coracle/internal/controller/podtest"
)

func noNode(string) *corev1.Node { return nil }

func owned(pod *corev1.Pod) {
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", UID: "web", Controller: new(true)}}
}

func TestItForgetsTheOldest(t *testing.T) {
	j := New()
	for i := range Capacity + 1 {
		pod := pt.Pod(strconv.Itoa(i), owned)
		j.Requested(pod.UID, Request{User: "alice", Client: strings.Repeat("x", 1000)})
		j.Observe(pod, nil, noNode)
	}
	if entry := j.Find("ns", "0"); entry != nil {
		t.Errorf("the oldest is still there: %+v", entry)
	}
	if entry := j.Find("ns", "1"); entry == nil || entry.Reason != DeletedByUser || len(entry.Client) != 400 {
		t.Errorf("the next is %+v", entry)
	}
	if j.intents.Len() > 0 {
		t.Errorf("%d notes outlived their pods", j.intents.Len())
	}
}

func TestARefusedRequestIsNotBlamed(t *testing.T) {
	j, pod := New(), pt.Pod("a")
	j.Requested(pod.UID, Request{User: "alice"})
	j.Decided(pod, ScaledDown, "")
	j.Requested(pod.UID, Request{})
	j.Observe(pod, pt.Pod("a", pt.Deleted), noNode)
	if entry := j.Find("ns", "a"); entry.Reason != ScaledDown || entry.User != "" {
		t.Errorf("got %+v", entry)
	}
}

func TestSuccessorsComeInOrder(t *testing.T) {
	j := New()
	j.Decided(pt.Pod("surplus"), ScaledDown, "")
	for _, name := range []string{"surplus", "a", "b"} {
		j.Observe(pt.Pod(name, owned), pt.Pod(name, owned, pt.Deleted), noNode)
	}
	for _, name := range []string{"a2", "b2", "extra"} {
		j.Observe(nil, pt.Pod(name, owned), noNode)
	}
	for name, want := range map[string]string{"surplus": "", "a": "a2", "b": "b2"} {
		if got := j.Find("ns", name).Successor; got != want {
			t.Errorf("%s is followed by %q, want %q", name, got, want)
		}
	}
}
