package settings

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/coracle/coracle/internal/textfile/savedas"
)

var machine = Machine{MilliCPU: 1500, Memory: 2 << 30, PIDs: 32768}

func kubelet(text string) Document {
	return Document{Namespace: Namespace, Name: Name, Key: "all", Text: []byte(text)}
}

func openShift(text string) Document {
	return Document{Namespace: OpenShiftNamespace, Name: "node-config-compute", Key: OpenShiftKey, Text: []byte(text)}
}

func resolve(t *testing.T, documents ...Document) *Settings {
	t.Helper()
	s, warnings, err := Resolve(machine, documents)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("error %v, warnings %q", err, warnings)
	}
	return s
}

const kubeletSample = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 50
podsPerCore: 10
kubeReserved: {cpu: 200m, memory: 256Mi}
systemReserved: {cpu: 0.1, ephemeral-storage: 1Gi, pid: 768}
evictionHard: {memory.available: 200Mi, nodefs.available: 10%}
evictionSoft: {memory.available: 300Mi}
evictionSoftGracePeriod: {memory.available: 1m30s}
imageGCHighThresholdPercent: 70
imageGCLowThresholdPercent: 60
allowedUnsafeSysctls: [net.core.somaxconn, kernel.msg*]
`

const openShiftSample = `kind: NodeConfig
kubeletArguments:
  max-pods: ["50"]
  pods-per-core: ["10"]
  kube-reserved: ["cpu=200m,memory=256Mi"]
  system-reserved: ["cpu=100m", "ephemeral-storage=1Gi, pid=768"]
  eviction-hard: ["memory.available<200Mi", "nodefs.available<10%"]
  eviction-soft: ["memory.available<300Mi"]
  eviction-soft-grace-period: ["memory.available=90s"]
  image-gc-high-threshold: ["70"]
  image-gc-low-threshold: ["60"]
  allowed-unsafe-sysctls: ["net.core.somaxconn,kernel.msg*"]
`

func TestAllocatableIsCapacityLessReservationsAndThresholds(t *testing.T) {
	s := resolve(t, kubelet(kubeletSample))
	for name, want := range map[v1.ResourceName][2]string{
		"cpu": {"1500m", "1200m"}, "memory": {"2Gi", "1592Mi"}, "ephemeral-storage": {"50Gi", "44Gi"}, "pods": {"20", "20"},
	} {
		capacity, allocatable := s.Capacity(machine)[name], s.Allocatable(machine)[name]
		if got := [2]string{capacity.String(), allocatable.String()}; got != want {
			t.Errorf("%s: capacity and allocatable are %v, want %v", name, got, want)
		}
	}
	if limits := s.Limits(machine); limits.Memory != 1792<<20 || limits.PIDs != 32000 || limits.LogSize != 10<<20 {
		t.Errorf("the limits are %+v", limits)
	}
}

func TestEveryWayToWriteTheSampleAgrees(t *testing.T) {
	want := resolve(t, kubelet(kubeletSample)).Configz()
	documents := map[string]Document{
		"a quoted count": kubelet(strings.Replace(kubeletSample, "50", `"50"`, 1)),
		"a merge key":    kubelet(strings.Replace(kubeletSample, "{cpu: 200m, memory: 256Mi}", "{<<: {cpu: 1, memory: 256Mi}, cpu: 200m}", 1)),
	}
	for form, data := range savedas.YAML(t, kubeletSample) {
		documents[form] = kubelet(string(data))
	}
	for form, data := range savedas.YAML(t, openShiftSample) {
		documents["OpenShift, "+form] = openShift(string(data))
	}
	for name, document := range documents {
		if got := resolve(t, document).Configz(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", name, got, want)
		}
	}
}

func TestConfigzIsAKubeletConfigurationThatReadsBack(t *testing.T) {
	s := resolve(t, kubelet(kubeletSample))
	data, err := json.Marshal(s.Configz().(map[string]any)["kubeletconfig"])
	if err != nil {
		t.Fatal(err)
	}
	var upstream v1beta1.KubeletConfiguration
	if err := json.Unmarshal(data, &upstream); err != nil || upstream.MaxPods != 50 || upstream.EvictionHard["nodefs.available"] != "10%" {
		t.Errorf("upstream reads %s as %+v, error %v", data, upstream, err)
	}
	if again := resolve(t, kubelet(string(data))); !reflect.DeepEqual(again.Configz(), s.Configz()) {
		t.Errorf("%s reads back as %v", data, again.Configz())
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	arguments := func(line string) Document { return openShift("kubeletArguments:\n  " + line) }
	for want, document := range map[string]Document{
		"key all: line 2: maxPod: no such setting":                    kubelet("podsPerCore: 1\nmaxPod: 3"),
		"max-pods: no such setting; write maxPods":                    kubelet("max-pods: 3"),
		`maxPods: "many" is not a whole number`:                       kubelet("maxPods: many"),
		`maxPods: "1.5" is not a whole number`:                        kubelet("maxPods: 1.5"),
		"maxPods: want a single value":                                kubelet("maxPods: [1]"),
		"99999999999 is out of range":                                 kubelet("maxPods: 99999999999"),
		"maxPods (max-pods) must be at least 1":                       kubelet("maxPods: -4"),
		`line 2: "maxPods" is set on line 1 already`:                  kubelet("maxPods: 1\nmaxPods: 2"),
		"line 3: a second YAML document":                              kubelet("maxPods: 1\n---\nmaxPods: 2"),
		"line 2 is indented with a tab":                               kubelet("kubeReserved:\n\tcpu: 1"),
		"line 1 has a no-break space":                                 kubelet("maxPods:\u00a01\npodsPerCore: 1"),
		"line 1 is a Markdown fence":                                  kubelet("```yaml\nmaxPods: 1\n```"),
		"want lines of the form `key: value`":                         kubelet("maxPods=1"),
		`"memory.free" is not one of [memory.available`:               kubelet("evictionHard: {memory.free: 1Gi}"),
		`"1e999999999" is not a quantity`:                             kubelet("kubeReserved: {cpu: '1e999999999'}"),
		`"NaN%" is not a percentage`:                                  kubelet("evictionHard: {pid.available: NaN%}"),
		`"90" is not a duration`:                                      kubelet("imageMinimumGCAge: 90"),
		"sets pid.available, so evictionSoftGracePeriod":              kubelet("evictionSoft: {pid.available: 5%}"),
		"leave none of the node's memory":                             kubelet("kubeReserved: {memory: 1Gi}\nsystemReserved: {memory: 1Gi}"),
		`kind: want KubeletConfiguration, not "Pod"`:                  kubelet("kind: Pod"),
		"(image-gc-low-threshold), which is 90, must be less than im": arguments(`image-gc-low-threshold: ["90"]`),
		"line 2: max-pods: want a list of strings":                    arguments("max-pods: 10"),
		"max-pods: want one value in its list, not 2":                 arguments(`max-pods: ["1", "2"]`),
		"pods-per-cor: no such setting":                               arguments(`pods-per-cor: ["1"]`),
		`"memory.available>1Gi" is neither`:                           arguments(`eviction-hard: ["memory.available>1Gi"]`),
		"go under kubeletArguments":                                   openShift(`max-pods: ["10"]`),
	} {
		if _, _, err := Resolve(machine, []Document{document}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", document.Text, err, want)
		}
	}
}

func TestSettingsWithoutEffectEarnWarnings(t *testing.T) {
	s, warnings, err := Resolve(machine, []Document{
		openShift("dnsIP: 0.0.0.0\nkubeletArguments: {node-labels: [a=b]}"), kubelet("cgroupDriver: systemd\nmaxPods: 500"),
	})
	if err != nil || s.MaxPods != 500 {
		t.Fatalf("got %+v, %v", s, err)
	}
	for _, want := range []string{"dnsIP, node-labels", "does not act on cgroupDriver", "addresses for 253 pods"} {
		if !strings.Contains(strings.Join(warnings, "\n"), want) {
			t.Errorf("no warning of %q in %q", want, warnings)
		}
	}
}

// filled is an informer whose store a test fills.
type filled struct {
	cache.SharedIndexInformer
	store cache.Store
}

func (f filled) HasSynced() bool       { return true }
func (f filled) GetStore() cache.Store { return f.store }

func TestLiveSettingsFollowGroupsAndKeepTheLastGood(t *testing.T) {
	store, events := cache.NewStore(cache.MetaNamespaceKeyFunc), record.NewFakeRecorder(10)
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: map[string]string{"node-role.kubernetes.io/infra": "true"}}}
	var applied int64
	live, err := NewLive(Config{
		Machine: machine, Source: &Source{own: filled{store: store}, openShift: filled{store: store}}, Recorder: events,
		LastGood: []Document{kubelet("maxPods: 7")},
		Changed:  func() {},
		Apply: func(s *Settings) error {
			if applied = s.MaxPods; applied == 13 {
				return errors.New("the kernel refuses")
			}
			return nil
		},
	})
	if got := live.Current().MaxPods; got != 7 || applied != 7 || err != nil {
		t.Fatalf("it starts with maxPods %d and error %v, want the last good 7", got, err)
	}
	step := func(namespace, name string, data map[string]string, maxPods int64, event string) {
		t.Helper()
		if err := store.Add(&v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data}); err != nil {
			t.Fatal(err)
		}
		live.Follow(node)
		var got string
		for len(events.Events) > 0 {
			got += <-events.Events
		}
		if live.Current().MaxPods != maxPods || applied != maxPods || !strings.Contains(got, event) || event == "" && got != "" {
			t.Fatalf("%v: maxPods %d (applied %d) and events %q, want %d and %q", data, live.Current().MaxPods, applied, got, maxPods, event)
		}
	}
	step(OpenShiftNamespace, "node-config-infra", map[string]string{OpenShiftKey: `kubeletArguments: {max-pods: ["10"]}`}, 10, Applied)
	step(OpenShiftNamespace, "node-config-compute", map[string]string{OpenShiftKey: "nonsense"}, 10, "")
	groups := map[string]string{"all": "maxPods: 20", "worker.yaml": "maxPods: 30", "control-plane": "maxPods: 1", "big": "maxPods: 40"}
	step(Namespace, Name, groups, 30, Applied)
	node.Labels[GroupLabel] = "big"
	step(Namespace, Name, groups, 40, Applied)
	step(Namespace, Name, map[string]string{"n1": "maxPods: x"}, 40, "Warning NodeSettingsRejected")
	step(Namespace, Name, map[string]string{"n1": "maxPods: 13"}, 40, "the kernel refuses")
	step(Namespace, Name, nil, 10, Applied)
}

type answerAll struct{}

func (answerAll) RoundTrip(*http.Request) (*http.Response, error) { return new(http.Response), nil }

func TestLimiterFollowsTheSettingsAndSparesTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewLimiter()
		transport := limiter.Wrap(answerAll{})
		for _, c := range []struct {
			settings, path string
			want           time.Duration
		}{
			{"", "/api/v1/pods", 0},
			{"{kubeAPIQPS: 2, kubeAPIBurst: 1}", "/apis/coordination.k8s.io/v1/leases", 0},
			{"{kubeAPIQPS: 2, kubeAPIBurst: 1}", "/api/v1/pods", 100 * time.Second},
		} {
			limiter.Follow(resolve(t, kubelet(c.settings)))
			time.Sleep(time.Minute)
			start := time.Now()
			for range 201 {
				if _, err := transport.RoundTrip(&http.Request{URL: &url.URL{Path: c.path}}); err != nil {
					t.Fatal(err)
				}
			}
			if took := time.Since(start); took != c.want {
				t.Errorf("%+v: the requests took %v", c, took)
			}
		}
	})
}

// FuzzResolve holds that settings which are accepted leave the node something to give.
func FuzzResolve(f *testing.F) {
	f.Add(kubeletSample, openShiftSample)
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, document := range []Document{kubelet(first), openShift(second)} {
			s, _, err := Resolve(machine, []Document{document})
			if err != nil {
				continue
			}
			for name, left := range s.Allocatable(machine) {
				if left.Sign() < 0 || left.Cmp(s.Capacity(machine)[name]) > 0 {
					t.Errorf("%q leaves %s of %s", document.Text, &left, name)
				}
			}
			if _, err := json.Marshal(s.Configz()); err != nil {
				t.Error(err)
			}
		}
	})
}
