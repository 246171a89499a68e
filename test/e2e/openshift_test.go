package e2e

import (
	"bufio"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// ocUser runs the real oc on a cluster. Commands are split at spaces.
type ocUser struct {
	t       *testing.T
	cluster *rig.Cluster
	program string
}

func newOCUser(t *testing.T, flags ...string) ocUser {
	t.Parallel()
	program := testenv.NeedProgram(t, "oc")
	return ocUser{t, rig.Start(t, flags...), program}
}

func (u ocUser) words(command string) []string {
	return append([]string{u.program}, strings.Fields(command)...)
}

func (u ocUser) match(command, pattern string) error {
	out, err := u.cluster.Command(u.words(command)...).CombinedOutput()
	if !regexp.MustCompile(pattern).Match(out) || (err != nil && !strings.HasPrefix(pattern, "error")) {
		return fmt.Errorf("oc %s: %v, and printed:\n%s\nwant /%s/", command, err, out, pattern)
	}
	return nil
}

// want runs a command once. It must succeed, unless the pattern begins with "error".
func (u ocUser) want(command, pattern string) {
	u.t.Helper()
	if err := u.match(command, pattern); err != nil {
		u.t.Fatal(err)
	}
}

func (u ocUser) await(command, pattern string) {
	u.t.Helper()
	testenv.Eventually(u.t, "oc "+command, func() error { return u.match(command, pattern) })
}

// follow starts a command, and returns a function that reads its output up to a line with the text.
func (u ocUser) follow(command string) (readTo func(text string)) {
	u.t.Helper()
	cmd := u.cluster.Command(u.words(command + " --request-timeout=2m")...)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		u.t.Fatal(err)
	}
	u.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(out)
	return func(text string) {
		u.t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), text) {
				return
			}
		}
		u.t.Fatalf("oc %s ended without printing %q", command, text)
	}
}

func TestOCAdministersAPlainCluster(t *testing.T) {
	oc := newOCUser(t)
	worker := oc.cluster.Node("worker")
	oc.want("adm cordon "+oc.cluster.Node("worker2"), "cordoned")
	oc.want("create deployment web --image "+rig.Toolbox+" -- /bin/toolbox echo hello ; sleep", "created")
	oc.await("get pods -o wide", `1/1 +Running .* `+worker+` `)
	oc.await("logs deployment/web", "hello")
	oc.await("events --for deployment/web", "Scaled up replica set")
	oc.want("label node "+worker+" rack=a", "labeled")
	oc.want("adm taint node "+worker+" pool=a:NoSchedule", "tainted")
	oc.want("describe node "+worker, `(?s)rack=a.*pool=a:NoSchedule`)
	oc.await("adm top nodes", worker+` +\d+m`)
	oc.want("adm uncordon "+oc.cluster.Node("worker2"), "uncordoned")
	oc.want("adm drain "+worker+" --ignore-daemonsets --delete-emptydir-data", "drained")
	oc.await("get pods -o wide", `1/1 +Running .* `+worker+`2 `)
	oc.want("get dc", `error: the server doesn't have a resource type "dc"`)
}

func TestOCRollsOutADeploymentConfig(t *testing.T) {
	oc := newOCUser(t, "--openshift")
	const rolledOut = "successfully rolled out"
	oc.want("get nodes", `(?s)master.*compute`)
	oc.want("new-project shop --display-name Shop", `Now using project "shop"`)
	oc.want("project", `Using project "shop"`)
	oc.want("get projects", `shop +Shop +Active`)

	oc.want("create deploymentconfig web --image "+rig.Toolbox+" -- /bin/toolbox echo version=$(VERSION) ; sleep", "created")
	oc.want("rollout status dc/web", `"web-1" `+rolledOut)
	oc.want("scale dc/web --replicas 2", "scaled")
	oc.want("set env dc/web VERSION=two", "updated")
	oc.want("rollout status dc/web", `"web-2" `+rolledOut)
	oc.follow("logs -f dc/web")("version=two")
	oc.want("get dc", `web +2 +2 +2 +config`)
	oc.want("describe dc/web", `(?s)Strategy:\s+Rolling.*Deployment #2 \(latest\).*Status:\s+Complete.*DeploymentCreated`)

	// This version cannot be placed until a node has its label.
	oc.want(`patch dc/web -p {"spec":{"template":{"spec":{"nodeSelector":{"rack":"a"}}}}}`, "patched")
	oc.await("get rc/web-3", `web-3 +1 `)
	oc.want("rollout latest dc/web", "error: #3 is already in progress")
	oc.want("rollout cancel dc/web", "") // oc prints nothing for it
	oc.await("rollout history dc/web", `2\s+Complete\s+config change\s+3\s+Failed\s+cancelled by the user`)
	oc.await("get rc", `web-2 +2 +2 +2 .*\nweb-3 +0 `)
	oc.want("rollout retry dc/web", "retried")
	oc.await("rollout history dc/web", `3\s+Running`)
	readTo := oc.follow("logs -f dc/web")
	readTo("Scaling web-3 up to 1")
	oc.want("label node "+oc.cluster.Node("worker")+" rack=a", "labeled")
	readTo("--> Success")

	oc.want("rollout pause dc/web", "paused")
	oc.want(`patch dc/web -p {"spec":{"strategy":{"type":"Recreate"}}}`, "patched")
	oc.want("rollout resume dc/web", "resumed")
	oc.want("rollout undo dc/web --to-revision 2", "rolled back")
	oc.want("rollout status dc/web", `"web-4" `+rolledOut)
	oc.want("rollout latest dc/web", "rolled out")
	oc.want("rollout status dc/web", `"web-5" `+rolledOut)
	oc.await("logs dc/web --previous", "--> Scaling web-3 down to zero\n--> Scaling web-4 to 2\n--> Success")

	oc.want("delete project shop", "deleted")
	oc.await("get namespace shop --ignore-not-found", "^$")
}
