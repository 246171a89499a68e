package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// browser is a tab of real Chromium that shows the dashboard.
type browser struct {
	t   *testing.T
	tab context.Context
}

func openDashboard(t *testing.T, c *rig.Cluster, flags ...string) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.NeedProgram(t, "chromium")),
		chromedp.WindowSize(1500, 1000), chromedp.WSURLReadTimeout(testenv.Patience), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	// By default the browser is killed when the thread that started it ends, and other tests end threads that have entered a namespace.
	options = append(options, chromedp.ModifyCmdFunc(func(*exec.Cmd) {}))
	_, address := startDashboard(t, c, flags...)
	program, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	tab, closeTab := chromedp.NewContext(program)
	t.Cleanup(closeTab)
	b := browser{t, tab}
	b.do(chromedp.Navigate(address))
	b.run(`window.faults = [];
		for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"]) addEventListener(kind, (e) => faults.push(kind + e.message + e.reason));
		window.$ = (selector) => document.querySelector(selector);
		window.all = (selector) => [...document.querySelectorAll(selector)];
		window.travelled = 0;
		const animate = Element.prototype.animate;
		Element.prototype.animate = function (frames, options) { travelled += options.id === "travel"; return animate.call(this, frames, options); }`)
	return b
}

func (b browser) do(actions ...chromedp.Action) {
	b.t.Helper()
	if err := chromedp.Run(b.tab, actions...); err != nil {
		b.t.Fatal(err)
	}
}

func (b browser) run(format string, args ...any) {
	b.t.Helper()
	b.do(chromedp.Evaluate(fmt.Sprintf(format, args...), nil))
}

// await waits until a JavaScript expression is true.
func (b browser) await(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	testenv.Eventually(b.t, condition, func() error {
		var shown string
		if err := chromedp.Run(b.tab, chromedp.Evaluate("("+condition+`) ? "" : faults + document.body.innerText`, &shown)); err != nil || shown == "" {
			return err
		}
		return errors.New("the page shows:\n" + shown)
	})
}

func (b browser) press(label string) {
	b.t.Helper()
	b.run(`all("button").find((b) => b.textContent === %q).click()`, label)
}

func TestDashboard(t *testing.T) {
	t.Parallel()
	const markup = `<img/src=x/onerror=faults.push(1)>`
	c := rig.Start(t)
	ns, worker, other := c.Namespace(t), c.Node("worker"), c.Node("worker2")
	ns.Kubectl("cordon", other)
	ns.Apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: c, image: %q, args: [echo, %q, ";", serve, ":80"], resources: {requests: {cpu: 200m}}, readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 2, maxReplicas: 2}`, rig.Toolbox, markup)
	pods := ns.AwaitReady("app=web", 2)
	ns.Kubectl("uncordon", other)
	b := openDashboard(t, c, "--allow-changes")
	readyOn := `all('[data-node=%q] .tile[data-state=ready]').length === 2`
	b.await(readyOn, worker)
	b.await(`$(".box").innerText.includes("control-plane:NoSchedule") && / [1-9]\d*%% requested · \d+%% used/.test(" " + $('[data-node=%q] .meter span').innerText)`, worker)

	// The page orders the numbers in names by their value, and the API by their digits.
	var pod string
	b.do(chromedp.Evaluate(fmt.Sprintf(`[%q, %q].sort(new Intl.Collator("en", {numeric: true}).compare)[0]`, pods[0].Name, pods[1].Name), &pod))
	// By keyboard alone: from the filter, past the theme button, down one node and right to its first pod.
	// Chromedp types the slash even though the page takes the key.
	b.do(chromedp.KeyEvent("/" + kb.Backspace))
	b.await(`document.activeElement.id === "filter" && $('[data-node=%q]:not([hidden]) .head[tabindex="0"]')`, c.Node("control-plane"))
	b.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.ArrowDown + kb.ArrowRight + kb.Enter))
	b.await(`$("#panel h2").textContent === %q && $("#panel .summary").textContent.includes("Ready")`, pod)
	b.await(`$("#log").textContent.includes(%q) && !$("#panel img") && $(".timeline .Success")`, markup)
	b.do(chromedp.KeyEvent(kb.Escape))
	b.await(`document.activeElement.dataset.key === "pod/%s/%s" && !$("#log")`, ns.Name, pod)

	b.run(`$(".plot").click()`)
	b.await(`$(".plot .line").getTotalLength() > 0 && $("#panel").innerText.includes("against a target of 80%%")`)

	b.run(`$('[data-key="node/%s"]').click()`, worker)
	b.press("Rehearse drain")
	b.await(`all('[data-node=%q] .ghost').length === 2 && all("#arrows g").length === 2 && $("#rehearsal").dataset.verdict === "Safe"`, other)
	b.press("Rehearse roll")
	b.await(`all('[data-node=%q] .ghost').length === 2 && all("#arrows g").length === 4 && $("#rehearsal").innerText.includes("it needs 2 nodes, and has 2")`, worker)
	b.await(readyOn, worker)
	b.await(`$(".actions").innerText.includes("drain %s --ignore-daemonsets")`, worker)
	b.press("Drain")
	b.await(readyOn+` && travelled > 0 && $(".output").innerText.includes("Done.") && $('[data-node=%q]').dataset.state === "Cordoned"`, other, worker)
	b.press("Uncordon")
	b.await(`$('[data-node=%q]').dataset.state === "Ready"`, worker)
	b.press("Cut power")
	b.await(`$(".output").innerText.includes("Done.")`)
	if status := c.Run(t, "coracle", "status"); !regexp.MustCompile(worker + ` .*\boff\b`).MatchString(status) {
		t.Errorf("no node is off:\n%s", status)
	}

	for scheme, ground := range map[string]string{"dark": "rgb(15, 20, 26)", "light": "rgb(243, 245, 247)"} {
		b.do(emulation.SetEmulatedMedia().WithFeatures([]*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}))
		b.await(`getComputedStyle(document.body).backgroundColor === %q`, ground)
	}

	c.Run(t, "coracle", "down")
	b.await(`$("#link").textContent === "Reconnecting"`)
	c.Up(t)
	ns.Kubectl("run", "late", "--image", rig.Toolbox)
	b.await(`$("#link").textContent === "Live" && $('[data-key="pod/%s/late"]')`, ns.Name)
	b.await(`faults.length === 0 && performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`)
}
