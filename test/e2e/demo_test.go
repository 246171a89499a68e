package e2e

import (
	"os"
	"regexp"
	"testing"

	"github.com/coracle/coracle/test/rig"
)

func TestToursTellTheirStoriesAndLeaveNothing(t *testing.T) {
	t.Parallel()
	for tour, story := range map[string]string{
		"drain":     `\$ coracle up.*Pending.*Running.*\$ coracle rehearse.*node/coracle-worker drained.*were unschedulable.*is cordoned.*\$ coracle delete`,
		"probes":    `Liveness probe failed.*That event is old.*because its liveness probe failed`,
		"init":      `Init:0/1.*waiting for its init container wait-for-db.*1/1 +Running.*Service db has no endpoints`,
		"taints":    `has the taint pool=gpu:NoSchedule.*trainer +1/1.*\$ coracle why pod/trainer.*web +1/1`,
		"autoscale": `/50% +1 +4 +1 .*/50% +1 +4 +[34] .*\$ kubectl delete pod load.*\$ coracle why hpa/web\n.*It takes the highest size.*/50% +1 +4 +1 `,
		"failure":   `NotReady.*has stopped reporting.*stays Terminating, because its node.*Node coracle-worker is Ready`,
	} {
		t.Run(tour, func(t *testing.T) {
			t.Parallel()
			c, cache := rig.New(t), t.TempDir()
			cmd := c.Command("coracle", "demo", tour)
			cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+cache)
			if out, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(`(?s)`+story).Match(out) {
				t.Fatalf("%v:\n%s", err, out)
			}
			if left, err := os.ReadDir(cache); err != nil || len(left) > 0 {
				t.Errorf("it left %v, %v", left, err)
			}
			if _, err := os.Stat(c.UserKubeconfig()); !os.IsNotExist(err) {
				t.Errorf("it touched the user's kubeconfig: %v", err)
			}
		})
	}
}
