package kinds_test

import (
	"fmt"
	"math/rand"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/randfill"

	"github.com/coracle/coracle/internal/api/kinds"
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

func TestBeyondTheRecordings(t *testing.T) {
	config := ourServer(t)
	for name, test := range map[string]func(*testing.T, *rest.Config){
		"disabled fields are dropped with a warning": disabledFields,
		"scaling takes over spec.replicas":           scaleOwnership,
		"a refused Service holds no port":            refusedService,
		"random objects get an answer":               randomObjects,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, config)
		})
	}
}

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

func disabledFields(t *testing.T, config *rest.Config) {
	var got warnings
	config = rest.CopyConfig(config)
	config.WarningHandler = &got
	pod := coreapply.Pod("a", newSession(t, config, "disabled").namespace).WithSpec(coreapply.PodSpec().
		WithHostnameOverride("other").
		WithInitContainers(coreapply.Container().WithName("sidecar").WithImage("a").WithRestartPolicy("Always")).
		WithContainers(coreapply.Container().WithName("app").WithImage("a").WithRestartPolicy("Never")))
	stored, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods("disabled").Apply(t.Context(), pod, metav1.ApplyOptions{FieldManager: "test"})
	check(t, err)
	if spec := stored.Spec; spec.HostnameOverride != nil || spec.Containers[0].RestartPolicy != nil || spec.InitContainers[0].RestartPolicy == nil {
		t.Errorf("stored %+v; want only the sidecar's restartPolicy kept", spec)
	}
	if len(got) != 2 || !strings.HasPrefix(got[0], "spec.hostnameOverride: dropped") || !strings.HasPrefix(got[1], "spec.containers.restartPolicy: dropped") {
		t.Errorf("warnings are %q; want one for each dropped field", got)
	}
}

func scaleOwnership(t *testing.T, config *rest.Config) {
	namespace, labels := newSession(t, config, "scale").namespace, map[string]string{"app": "web"}
	deployments := kubernetes.NewForConfigOrDie(config).AppsV1().Deployments(namespace)
	web := appsapply.Deployment("web", namespace).WithSpec(appsapply.DeploymentSpec().WithReplicas(1).
		WithSelector(metaapply.LabelSelector().WithMatchLabels(labels)).
		WithTemplate(coreapply.PodTemplateSpec().WithLabels(labels).
			WithSpec(coreapply.PodSpec().WithContainers(coreapply.Container().WithName("app").WithImage("a")))))
	first, err := deployments.Apply(t.Context(), web, metav1.ApplyOptions{FieldManager: "owner"})
	check(t, err)
	again, err := deployments.Apply(t.Context(), web, metav1.ApplyOptions{FieldManager: "owner"})
	check(t, err)
	if again.ResourceVersion != first.ResourceVersion {
		t.Error("applying the same object again wrote it")
	}
	scale, err := deployments.GetScale(t.Context(), "web", metav1.GetOptions{})
	check(t, err)
	scale.Spec.Replicas = 3
	_, err = deployments.UpdateScale(t.Context(), "web", scale, metav1.UpdateOptions{FieldManager: "autoscaler"})
	check(t, err)
	if _, err = deployments.UpdateScale(t.Context(), "web", scale, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("scaling from a stale version gave %v; want a conflict", err)
	}
	if _, err = deployments.Apply(t.Context(), web, metav1.ApplyOptions{FieldManager: "owner"}); !strings.Contains(fmt.Sprint(err), `"autoscaler" with subresource "scale"`) {
		t.Errorf("applying the old count gave %v; want a conflict with the autoscaler", err)
	}
}

func refusedService(t *testing.T, config *rest.Config) {
	s := newSession(t, config, "ports")
	create := func(name string) int {
		spec := object{"type": "NodePort", "ports": []any{object{"port": 80, "nodePort": 30000}}}
		return s.call("POST", s.collection("v1", "Service"), object{"metadata": object{"name": name}, "spec": spec}).code
	}
	for _, name := range []string{"", "../up", "Not Valid!"} {
		if code := create(name); code != http.StatusUnprocessableEntity {
			t.Errorf("a Service named %q got %d; want 422", name, code)
		}
	}
	if code := create("web"); code != http.StatusCreated {
		t.Errorf("a valid Service on the same port got %d; want 201", code)
	}
}

// randomObjects looks for rules that follow a pointer which no default has filled in.
func randomObjects(t *testing.T, config *rest.Config) {
	scheme, err := kinds.NewScheme()
	check(t, err)
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), serializer.NewCodecFactory(scheme)).NilChance(0.4).NumElements(0, 2).Funcs(
		func(v *intstr.IntOrString, c randfill.Continue) { *v = intstr.Parse(c.String(0)) },
		func(v *runtime.RawExtension, _ randfill.Continue) { v.Raw = []byte("{}") },
	)
	s := newSession(t, config, "random")
	for _, k := range kinds.All() {
		gvk := k.GroupVersionKind()
		collection := s.collection(gvk.GroupVersion().String(), gvk.Kind)
		for range 20 {
			blank, err := scheme.New(gvk)
			check(t, err)
			obj := blank.(kind.Object)
			filler.Fill(obj)
			obj.SetNamespace("")
			obj.SetResourceVersion("")
			r := s.call("POST", collection+"?dryRun=All", obj)
			if r.code >= http.StatusInternalServerError && !strings.HasPrefix(text(r.body, "message"), "unsupported role reference kind") {
				t.Errorf("a %s got %v\n%s", gvk.Kind, r.body["message"], encode(obj))
			}
		}
	}
}
