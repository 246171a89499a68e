package kinds_test

import (
	"context"
	"errors"
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/api"
	"github.com/coracle/coracle/internal/api/kinds"
	"github.com/coracle/coracle/internal/pki"
)

var (
	record      = flag.String("record", "", "kubeconfig of a Kubernetes API server with no controllers: write its answers instead of checking ours")
	transcripts = flag.String("transcripts", "", "directory for the full text of each refusal, to compare wording with diff")
)

// TestAnswersMatchUpstream puts each sample through its life, with one change
// at a time to each of its fields, and expects what Kubernetes answered.
func TestAnswersMatchUpstream(t *testing.T) {
	config := server(t)
	for _, file := range sampleFiles(t) {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSession(t, config, "kinds-"+name)
			s.play(readSamples(t, file))
			s.finish(name)
		})
	}
	t.Run("discovery", func(t *testing.T) {
		t.Parallel()
		s := newSession(t, config, "kinds-discovery")
		s.discover(kinds.All())
		s.finish("discovery")
	})
}

func TestEveryKindHasASample(t *testing.T) {
	sampled := map[string]bool{}
	for _, file := range sampleFiles(t) {
		for _, sample := range readSamples(t, file) {
			if name, ok := sample["kind"].(string); ok {
				sampled[name] = true
			}
		}
	}
	for _, k := range kinds.All() {
		if name := k.GroupVersionKind().Kind; !sampled[name] {
			t.Errorf("testdata has no %s", name)
		}
	}
}

func sampleFiles(t *testing.T) []string {
	files, err := filepath.Glob("testdata/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("find the samples: %d files, error %v", len(files), err)
	}
	return files
}

func server(t *testing.T) *rest.Config {
	if *record == "" {
		return ourServer(t)
	}
	config, err := clientcmd.BuildConfigFromFlags("", *record)
	check(t, err)
	return config
}

func ourServer(t *testing.T) *rest.Config {
	klog.SetLogger(logr.Discard())
	secrets, err := pki.NewSecrets()
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	s, err := api.Start(ctx, api.Config{
		EtcdDir: t.TempDir(), RunDir: t.TempDir(), Secrets: secrets,
		Address: netip.MustParseAddrPort("10.0.0.1:6443"), Services: netip.MustParsePrefix("10.96.0.0/16"),
	})
	check(t, err)
	t.Cleanup(func() {
		cancel()
		check(t, s.Wait())
	})
	return s.Loopback
}

func (s *session) finish(name string) {
	if *transcripts != "" {
		check(s.t, os.WriteFile(filepath.Join(*transcripts, name), []byte(s.transcript.String()), 0o644))
	}
	file := filepath.Join("testdata", name+".answers")
	if *record != "" {
		check(s.t, os.WriteFile(file, []byte(s.answers.String()), 0o644))
		return
	}
	recorded, err := os.ReadFile(file)
	check(s.t, err)
	want, got := strings.Split(string(recorded), "\n"), strings.Split(s.answers.String(), "\n")
	excused, used, heading := excuses(s.t, name), sets.New[string](), ""
	for i := range min(len(want), len(got)) {
		if strings.HasPrefix(want[i], "#") {
			heading = want[i]
		}
		switch ours := heading + " | " + strings.TrimSpace(got[i]); {
		case want[i] == got[i]:
		case excused.Has(ours):
			used.Insert(ours)
		default:
			s.t.Errorf("%s:%d %s\nwant %s\n got %s", file, i+1, heading, want[i], got[i])
		}
	}
	if stale := excused.Difference(used); stale.Len() > 0 {
		s.t.Errorf("%s.differs lists answers that no longer differ: %q", name, sets.List(stale))
	}
	if len(want) != len(got) {
		s.t.Errorf("%s has %d lines, and we gave %d; record again if the samples have changed", file, len(want), len(got))
	}
}

// excuses reads our answers that are known to differ, each as "HEADING | ANSWER". docs/compatibility.md gives the reasons.
func excuses(t *testing.T, name string) sets.Set[string] {
	listed, err := os.ReadFile(filepath.Join("testdata", name+".differs"))
	if !errors.Is(err, os.ErrNotExist) {
		check(t, err)
	}
	return sets.New(strings.Split(string(listed), "\n")...).Delete("")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
