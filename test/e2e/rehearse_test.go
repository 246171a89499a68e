package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/coracle/coracle/test/rig"
)

func TestRehearseAndCapacityAnswerWithTheirExitCodes(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--cpu", "1")
	ns, node := c.Namespace(t), c.Node("worker")
	ns.Kubectl("create", "deployment", "web", "--image", rig.Toolbox)
	ns.AwaitReady("app=web", 1)
	answers := func(code int, pattern, input string, args ...string) {
		t.Helper()
		cmd := c.Command(append([]string{"coracle"}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != code || !regexp.MustCompile("(?s)"+pattern).Match(out) {
			t.Errorf("%v ended with %v, and printed:\n%s\nwant code %d and %q", args, err, out, code, pattern)
		}
	}
	answers(0, "is safe.*moves to "+c.Node("worker2"), "", "rehearse", "drain", "node/"+node, "--ignore-daemonsets", "--timeout=1m")
	answers(0, "it needs 2 nodes, and has 2", "", "rehearse", "roll", "-l", "!node-role.kubernetes.io/control-plane")
	ns.Kubectl("expose", "deployment", "web", "--port", "80")
	answers(1, `"verdict": "Harm".*"service": "web".*"afterSeconds": 355`, "", "rehearse", "lose", node, "-o", "json")
	answers(2, "did you mean", "", "rehearse", "drain", node+"x")
	answers(2, "unknown flag", "", "rehearse", "drain", node, "--frce")
	answers(2, "name a node", "", "rehearse", "lose")
	answers(2, "unknown command", "", "rehearse", "dran")
	ns.AwaitOutput(node+" +Ready ", "get", "node", node)

	const pod = "\ufeffapiVersion: v1\r\nkind: Pod\r\nmetadata: {name: p}\r\nspec:\r\n  containers: [{name: c, image: i, resources: {requests: {cpu: 400m}}}]\r\n"
	answers(0, "^4 more copies.*Insufficient cpu", pod, "capacity", "-f", "-")
	answers(0, "^2 more copies", pod, "capacity", "-f", "-", "--without", node)
	answers(1, "standard input: line 6", pod+"nodeName: a\r\n", "capacity", "-f", "-")
}
