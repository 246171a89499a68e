package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/textfile/savedas"
	"github.com/coracle/coracle/test/rig"
)

// loadToolboxWith loads an image that is the toolbox, with a user and one more layer.
func loadToolboxWith(t *testing.T, c *rig.Cluster, tag, user string, entries ...it.Entry) {
	image, err := tarball.ImageFromPath(rig.ToolboxArchive(t), new(name.MustParseReference(rig.Toolbox).(name.Tag)))
	it.Check(t, err)
	file, err := image.ConfigFile()
	it.Check(t, err)
	file.Config.User = user
	image, err = mutate.Config(image, file.Config)
	it.Check(t, err)
	layers, err := it.Image(t, entries).Layers()
	it.Check(t, err)
	image, err = mutate.AppendLayers(image, layers...)
	it.Check(t, err)
	load := c.Command("coracle", "image", "load")
	load.Stdin = bytes.NewReader(it.Saved(t, map[string]v1.Image{tag: image}))
	if out, err := load.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// inAwkwardHome names a cluster whose commands run under umask 0, in a home that is open to all. Its path
// is too long for a socket, and has what overlayfs, libcontainer, $KUBECONFIG and shells take for separators.
func inAwkwardHome(t *testing.T) (c *rig.Cluster, home, cache string) {
	dir := t.TempDir()
	home, cache = filepath.Join(dir, `내 상태, a:b=c\d "e" $f %s`, strings.Repeat("긴", 80)), filepath.Join(dir, "cache")
	c = rig.New(t)
	script := fmt.Sprintf("#!/bin/sh\numask 0\nCORACLE_HOME='%s' XDG_CACHE_HOME='%s' exec '%s' \"$@\"\n", home, cache, c.Program)
	c.Program = filepath.Join(dir, "coracle")
	it.Check(t, errors.Join(os.MkdirAll(home, 0o777), os.Chmod(home, 0o777), os.WriteFile(c.Program, []byte(script), 0o700)))
	return c, home, cache
}

func TestAClusterWorksInAnyHomeAndKeepsItPrivate(t *testing.T) {
	c, home, cache := inAwkwardHome(t) // not in parallel: a test that forked meanwhile would keep the script busy
	t.Parallel()
	setuid := it.File("bin/su", "")
	setuid.Mode = 0o4755
	loadToolboxWith(t, c, rig.Toolbox, "", setuid)
	archive := savedas.File(t, savedas.Gzip(t, it.Saved(t, map[string]v1.Image{"small:1": it.Holding(t, "x")})))
	if out := c.Run(t, "coracle", "image", "load", archive); out != "Loaded small:1" {
		t.Errorf("loading %s printed %q", archive, out)
	}
	shared := filepath.Dir(savedas.File(t, []byte("shared")))
	config := fmt.Sprintf("kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nnodes:\n- extraMounts: [{hostPath: %q, containerPath: \"/공유, a:b\"}]\n", shared)
	c.Run(t, "coracle", "up", "--config", savedas.File(t, savedas.Text(t, config)["UTF-16LE"]))

	path := c.Run(t, "coracle", "kubeconfig")
	rest, err := clientcmd.BuildConfigFromFlags("", filepath.SplitList(path)[0])
	it.Check(t, err)
	c.Client = kubernetes.NewForConfigOrDie(rest)
	ns := c.Namespace(t)
	ns.Kubectl("create", "secret", "generic", "s", "--from-literal", "key=value")
	ns.Apply("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: p}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}")
	runToolbox(ns, "app", `shareProcessNamespace: true, volumes: [{name: s, secret: {secretName: s}}, {name: p, persistentVolumeClaim: {claimName: p}},
		{name: m, emptyDir: {medium: Memory}}, {name: h, hostPath: {path: "/공유, a:b"}}]`,
		`args: [echo, started, ";", sleep], volumeMounts: [{name: s, mountPath: /s, subPath: key}, {name: p, mountPath: /p}, {name: m, mountPath: /m}, {name: h, mountPath: /h}]`)
	wantExec(t, ns, "app", "write /p/file x ; write /m/file x ; write /tmp/file x ; cat /s ; ls /h", "^value설정 파일")
	ns.AwaitOutput("^started$", "logs", "app")
	admin, err := os.ReadFile(path)
	it.Check(t, err)
	// The rig would add --name, which cannot go with --kubeconfig.
	why := exec.Command(c.Program, "why", "-n", ns.Name, "pod/app", "--kubeconfig", savedas.File(t, savedas.Text(t, "---\n---\n"+string(admin))["gzip of UTF-16"]))
	if out, err := why.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("Pod app is")) {
		t.Errorf("why says: %s (%v)", out, err)
	}

	wantPrivate(t, home)
	if info, err := os.Stat(c.UserKubeconfig()); err != nil || info.Mode() != 0o600 {
		t.Errorf("the user's kubeconfig is %v, %v", info, err)
	}
	c.Run(t, "coracle", "delete")
	if links, _ := filepath.Glob(filepath.Join(cache, "coracle", "*")); len(links) > 0 {
		t.Errorf("delete left %q", links)
	}
}

// wantPrivate checks that other users can enter no part of a home, and that its keys and sockets do not rely on that.
func wantPrivate(t *testing.T, home string) {
	seen := map[string]bool{}
	it.Check(t, filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		// The cluster is running, and overlayfs closes its work directories even to their owner.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return nil
		} else if err != nil {
			return err
		}
		what := secretIn(path, info)
		if filepath.Dir(path) == home {
			what = "a part of the home"
		}
		if info.Mode()&fs.ModeSetuid != 0 {
			seen["a set-uid program"] = true
		}
		if seen[what] = true; what != "" && info.Mode()&0o077 != 0 {
			t.Errorf("%s is %s, and has the mode %v", strings.TrimPrefix(path, home), what, info.Mode())
		}
		return nil
	}))
	for _, what := range []string{"a part of the home", "a key", "a socket", "the API's objects", "a set-uid program"} {
		if !seen[what] {
			t.Errorf("the walk did not come upon %s", what)
		}
	}
}

func secretIn(path string, info fs.FileInfo) string {
	switch mode := info.Mode(); {
	case mode.Type() == fs.ModeSocket:
		return "a socket"
	case mode.IsDir() && info.Name() == "etcd":
		return "the API's objects"
	case !mode.IsRegular() || mode&0o100 != 0:
		return ""
	}
	data, _ := os.ReadFile(path) // it may have gone
	// The second is how a PEM block of any kind starts in base64.
	if bytes.Contains(data, []byte("PRIVATE KEY-----")) || bytes.Contains(data, []byte("LS0tLS1CRUdJTi")) {
		return "a key"
	}
	return ""
}
