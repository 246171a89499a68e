package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	authentication "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/internal/timing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) *Store {
	dir := t.TempDir()
	store, err := Open(Config{Disk: dir + "/disk", Memory: dir + "/memory", Root: dir + "/root"})
	check(t, err)
	return store
}

// podWith has one volume, named v, of the given source.
func podWith(t *testing.T, source string) podspec.Fields {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "u"}}
	check(t, yaml.UnmarshalStrict([]byte("{containers: [{name: c, volumeMounts: [{name: v}]}], volumes: [{name: v, "+source+"}]}"), &pod.Spec))
	return podspec.Fields{Pod: pod}
}

func read(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return errors.Unwrap(err).Error()
	}
	return string(data)
}

func TestPublishSwitchesVersionsOnlyForAChange(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	dir := t.TempDir()
	version := func(files payload) string {
		check(t, publish(dir, files, &v1.Pod{}))
		name, err := os.Readlink(filepath.Join(dir, dataLink))
		check(t, err)
		return name
	}
	first := payload{"a": {data: []byte("1"), mode: 0o644}, "deep/er/b": {data: []byte("2"), mode: 0o755}}
	if one, two := version(first), version(first); one != two {
		t.Error("the same files made a new version")
	}
	for path, want := range map[string]fs.FileMode{"a": 0o644, "deep": 0o755, "deep/er": 0o755, "deep/er/b": 0o755, dataLink: 0o755} {
		if info, err := os.Stat(filepath.Join(dir, path)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want mode %v", path, info, err, want)
		}
	}
	version(payload{"a": first["a"]})
	version(payload{"a": {data: []byte("3"), mode: 0o644}})
	if entries, _ := os.ReadDir(dir); len(entries) != 3 || read(dir+"/a") != "3" {
		t.Errorf("after the update a is %q among %v", read(dir+"/a"), entries)
	}
	for _, path := range []string{"../out", "/abs", "..data", "a/../../out", "."} {
		if publish(dir, payload{path: {}}, &v1.Pod{}) == nil || read(dir+"/a") != "3" {
			t.Errorf("%q was accepted, or spoiled the volume", path)
		}
	}
}

func TestFSGroupFollowsNoLink(t *testing.T) {
	testenv.NeedRoot(t)
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "private")
	check(t, errors.Join(os.WriteFile(outside, nil, 0o600), os.WriteFile(dir+"/own", nil, 0o600), os.Symlink(outside, dir+"/link")))
	check(t, giveToGroup(dir, &v1.Pod{Spec: v1.PodSpec{SecurityContext: &v1.PodSecurityContext{FSGroup: new(int64(77))}}}, readWrite))
	for path, want := range map[string]string{dir + "/own": "77 -rw-rw----", outside: "0 -rw-------"} {
		info, err := os.Stat(path)
		check(t, err)
		if got := fmt.Sprint(info.Sys().(*syscall.Stat_t).Gid, " ", info.Mode()); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestAHostPathStaysInTheNodesTree(t *testing.T) {
	store, outside := newStore(t), t.TempDir()
	check(t, errors.Join(os.Symlink(outside, store.Root+"/link"), os.WriteFile(store.Root+"/file", nil, 0o644)))
	for source, want := range map[string]string{
		"{path: /link/x, type: DirectoryOrCreate}": outside + "/x",
		"{path: /../../new}":                       "/new",
		"{path: /tmp/f, type: FileOrCreate}":       "/tmp/f",
		"{path: /var/log, type: Directory}":        "/var/log",
		"{path: /etc/passwd, type: File}":          "hostPath type check failed: /etc/passwd is not a file",
		"{path: /file, type: DirectoryOrCreate}":   "hostPath type check failed: /file is not a directory",
		"{path: /no/f, type: FileOrCreate}":        "open /no/f: no such file or directory",
	} {
		_, err := store.Mount(t.Context(), podWith(t, "hostPath: "+source), nil)
		got := strings.TrimPrefix(store.pod("u").volumes["v"].path, store.Root)
		if err != nil {
			got = strings.TrimPrefix(err.Error(), `MountVolume.SetUp failed for volume "v" : `)
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", source, got, want)
		}
		check(t, store.Remove("u"))
	}
	if made, _ := os.ReadDir(outside); len(made) > 0 {
		t.Errorf("%v was made outside the node's tree", made)
	}
}

func TestAHostPathThatBecomesALinkStaysInTheNodesTree(t *testing.T) {
	store, outside, fields := newStore(t), t.TempDir(), podWith(t, "hostPath: {path: /data}")
	_, err := store.Mount(t.Context(), fields, nil)
	check(t, errors.Join(err, os.Remove(store.Root+"/data"), os.Symlink(outside, store.Root+"/data")))
	mounts, err := store.ContainerMounts(podspec.Run{Pod: fields.Pod, Container: &fields.Pod.Spec.Containers[0]}, nil)
	if check(t, err); mounts[0].HostPath != store.Root+outside {
		t.Errorf("the container's next run mounts %s", mounts[0].HostPath)
	}
}

func TestAnUnsupportedVolumeIsNamed(t *testing.T) {
	_, err := newStore(t).Mount(t.Context(), podWith(t, "nfs: {server: nfs.test, path: /}"), nil)
	if err == nil || !strings.Contains(err.Error(), "volumes of type nfs are not supported") {
		t.Errorf("got %v", err)
	}
}

func TestASubPathResolvesOnlyWithinItsVolume(t *testing.T) {
	volume, outside := t.TempDir(), t.TempDir()
	relative, err := filepath.Rel(volume, outside)
	check(t, errors.Join(err, os.Symlink(outside, volume+"/absolute"), os.Symlink(relative, volume+"/relative"),
		os.Symlink(relative+"/new", volume+"/dangling"), os.Mkdir(volume+"/real", 0o755), os.Symlink("real", volume+"/inside")))
	for _, path := range []string{"absolute", "relative", "relative/new", "dangling", "dangling/deeper", "..", "real/../../x", "/etc"} {
		if err := pinSubPath(volume, path, t.TempDir()+"/target"); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", path)) {
			t.Errorf("%s gives %v", path, err)
		}
	}
	if made, _ := os.ReadDir(outside); len(made) > 0 {
		t.Errorf("%v was made outside the volume", made)
	}
	check(t, makeBeneath(volume, "inside/a/b"))
	_, err = os.Stat(volume + "/real/a/b")
	check(t, err)
}

func TestAnEmptyDirPastItsLimitEndsThePod(t *testing.T) {
	store, pod := newStore(t), podWith(t, "emptyDir: {sizeLimit: 64Ki}")
	again, err := store.Mount(t.Context(), pod, nil)
	if err != nil || again.IsZero() {
		t.Fatalf("an empty volume gives %v, and is next measured at %v", err, again)
	}
	check(t, os.WriteFile(store.pod("u").volumes["v"].path+"/big", []byte(strings.Repeat("x", 128<<10)), 0o644))
	_, err = store.Mount(t.Context(), pod, nil)
	if ending := (*lifecycle.Ending)(nil); !errors.As(err, &ending) || ending.Message != `Usage of EmptyDir volume "v" exceeds the limit "64Ki". ` {
		t.Errorf("a full volume gives %v", err)
	}
}

// issuer is as much of a client as hands out tokens, which it numbers.
type issuer struct {
	kubernetes.Interface
	issued int
	down   bool
}

type issuerCore struct {
	typed.CoreV1Interface
	*issuer
}

type issuerAccounts struct {
	typed.ServiceAccountInterface
	*issuer
}

func (i *issuer) CoreV1() typed.CoreV1Interface { return issuerCore{issuer: i} }

func (i issuerCore) ServiceAccounts(string) typed.ServiceAccountInterface {
	return issuerAccounts{issuer: i.issuer}
}

func (i issuerAccounts) CreateToken(_ context.Context, _ string, request *authentication.TokenRequest, _ metav1.CreateOptions) (*authentication.TokenRequest, error) {
	if i.down {
		return nil, errors.New("unreachable")
	}
	i.issued++
	expiry := metav1.NewTime(time.Now().Add(timing.Seconds(*request.Spec.ExpirationSeconds)))
	return &authentication.TokenRequest{Status: authentication.TokenRequestStatus{Token: fmt.Sprint("token", i.issued), ExpirationTimestamp: expiry}}, nil
}

func TestATokenIsReplacedBeforeItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, api := newStore(t), &issuer{}
		store.Client = api
		pod := podWith(t, "projected: {sources: [{serviceAccountToken: {path: token, expirationSeconds: 1000}}]}")
		after := func(wait time.Duration, want string, wantAgain time.Duration) {
			t.Helper()
			time.Sleep(wait)
			again, err := store.Mount(t.Context(), pod, nil)
			check(t, err)
			if got := read(store.inMemory("u", volumesDir, "v", "token")); got != want || time.Until(again) != wantAgain {
				t.Errorf("got %q until %v, want %q until %v", got, time.Until(again), want, wantAgain)
			}
		}
		after(0, "token1", 800*time.Second)
		after(799*time.Second, "token1", time.Second)
		after(time.Second, "token2", 800*time.Second)
		api.down = true
		after(900*time.Second, "token2", tokenTimeout)
		time.Sleep(100 * time.Second)
		if _, err := store.Mount(t.Context(), pod, nil); err == nil {
			t.Error("an expired token earns no complaint")
		}
	})
}

func TestTerminationMessages(t *testing.T) {
	store, pod := newStore(t), podWith(t, "emptyDir: {}").Pod
	log := filepath.Join(t.TempDir(), "0.log")
	check(t, os.WriteFile(log, []byte(strings.Repeat("T stdout F old\n", 9000)+strings.Repeat("T stdout F \n", 78)+"T stderr P no \nT stderr F disk\n"), 0o644))
	for _, c := range []struct {
		file   string
		policy v1.TerminationMessagePolicy
		code   int32
		want   string
	}{
		{"bye\xff", v1.TerminationMessageFallbackToLogsOnError, 1, "bye\uFFFD"},
		{"start" + strings.Repeat("x", maxMessage), v1.TerminationMessageReadFile, 0, strings.Repeat("x", maxMessage)},
		{"", v1.TerminationMessageReadFile, 1, ""},
		{"", v1.TerminationMessageFallbackToLogsOnError, 0, ""},
		{"", v1.TerminationMessageFallbackToLogsOnError, 1, strings.Repeat("\n", 78) + "no disk\n"},
	} {
		check(t, writeFile(store.onDisk("u"), messageFile("c", 0), file{data: []byte(c.file), mode: 0o666}))
		got := store.TerminationMessage(pod, &v1.Container{Name: "c", TerminationMessagePolicy: c.policy}, &cri.ContainerStatus{ExitCode: c.code, LogPath: log})
		if got != c.want {
			t.Errorf("%.20q with %s and code %d gives %.100q", c.file, c.policy, c.code, got)
		}
	}
}

func TestMountPointsInsideAPublishedVolumeOutliveItsUpdates(t *testing.T) {
	store, fields := newStore(t), podspec.Fields{Pod: &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "u", Name: "one"}}}
	check(t, yaml.UnmarshalStrict([]byte(`{
  containers: [{name: c, volumeMounts: [{name: conf, mountPath: /app/}, {name: dir, mountPath: /app/tls/keys}, {name: file, mountPath: /app/extra},
    {name: dir, mountPath: /app/tls/keys/deeper}, {name: file, mountPath: /app/name}, {name: dir, mountPath: /apple}]}],
  volumes: [{name: conf, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}},
    {name: dir, emptyDir: {}}, {name: file, hostPath: {path: /tmp/f, type: FileOrCreate}}]}`), &fields.Pod.Spec))
	_, err := store.Mount(t.Context(), fields, nil)
	check(t, err)
	_, err = store.ContainerMounts(podspec.Run{Pod: fields.Pod, Container: &fields.Pod.Spec.Containers[0]}, nil)
	check(t, err)
	fields.Pod.Name = "two"
	_, err = store.Mount(t.Context(), fields, nil)
	check(t, err)
	conf := store.Paths("u")["conf"]
	for path, want := range map[string]string{
		"name": "two", "tls/keys": "is a directory", "extra": "", "tls/keys/deeper": "no such file or directory", "le": "no such file or directory",
	} {
		if got := read(filepath.Join(conf, path)); got != want {
			t.Errorf("%s reads as %q, want %q", path, got, want)
		}
	}
}

func TestAMountPointAmongAVolumesItemsOutlivesItsUpdates(t *testing.T) {
	dir, pod := t.TempDir(), &v1.Pod{}
	item := func(text string) file { return file{data: []byte(text), mode: 0o644} }
	check(t, publish(dir, payload{"conf/a": item("1"), "conf/old": item("1"), "conf/deep/b": item("1"), "conf/other/c": item("1")}, pod))
	check(t, makeNestedPoint(dir, "conf/deep/point", dir))
	before, err := os.Stat(dir + "/conf/deep/point")
	check(t, err)
	if makeNestedPoint(dir, "conf/a/point", dir) == nil || read(dir+"/conf/deep/b") != "1" {
		t.Error("a mount point below a file was accepted, or an item was lost")
	}
	check(t, publish(dir, payload{"conf/a": item("2"), "conf/new": item("2"), "conf/deep/b": item("2"), "conf/other/c": item("2")}, pod))
	for _, path := range []string{"conf/a", "conf/new", "conf/deep/b", "conf/other/c"} {
		if got := read(filepath.Join(dir, path)); got != "2" {
			t.Errorf("%s reads as %q", path, got)
		}
	}
	if _, err := os.Lstat(dir + "/conf/old"); err == nil {
		t.Error("a link outlives its item")
	}
	check(t, publish(dir, payload{}, pod))
	if after, err := os.Stat(dir + "/conf/deep/point"); err != nil || !os.SameFile(before, after) {
		t.Errorf("the mount point was replaced: %v", err)
	}
}
