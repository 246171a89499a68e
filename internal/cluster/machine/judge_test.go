package machine

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/coracle/coracle/internal/linux/rootless"
	"github.com/coracle/coracle/internal/testenv"
)

// desktop is an ordinary user's machine that lacks nothing.
func desktop() Facts {
	ranges := rootless.Ranges{{Start: 100000, Count: 65536}}
	ids := rootless.IDs{UID: 1000, GID: 1000, SubUIDs: ranges, SubGIDs: ranges}
	return Facts{
		Kernel: "6.8.0-45-generic", Distributions: []string{"ubuntu", "debian"}, User: "ann", Program: "/home/ann/go/bin/coracle",
		Sysctls: map[string]int64{maxUserNamespaces: 60000, inotifyInstances: 128, maxKeys: 200}, OpenFiles: 1 << 20,
		Granted: ids, Used: ids, FreeIDs: rootless.Range{Start: 165536, Count: 65536}, MappersInstalled: true,
		Home:   Home{Path: "/home/ann/my state", FileSystem: "ext4", FreeBytes: 50 << 30},
		Cgroup: Cgroup{V2: true, Systemd: true, Manager: true, Made: true, Controllers: []string{"cpu", "memory", "pids"}},
		Trials: new(Trials),
	}
}

func refused(f *Facts)  { f.NamespaceProblem, f.Trials = "operation not permitted", nil }
func noCgroup(f *Facts) { f.Cgroup.Made, f.Cgroup.Controllers = false, nil }
func asRoot(f *Facts)   { f.Granted, f.Used = rootless.IDs{}, rootless.IDs{} }

func TestEachMachineGetsItsOneRemedy(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Facts)
		// want matches all that is not ok, as "status check: detail remedy".
		want string
	}{
		"nothing wrong":           {func(*Facts) {}, "^$"},
		"root":                    {asRoot, "^$"},
		"AppArmor with a profile": {func(f *Facts) { f.Sysctls[appArmorSwitch] = 1 }, "^$"},
		"Ubuntu 24.04": {func(f *Facts) { refused(f); f.Sysctls[appArmorSwitch], f.Sysctls[debianSwitch] = 1, 1 },
			`^failed user-namespaces: AppArmor.*profile coracle "/home/ann/go/bin/coracle" flags=\(unconfined\) { userns, }.*apparmor_parser.*restrict_unprivileged_userns=0`},
		"Ubuntu 24.04 and go run": {func(f *Facts) {
			refused(f)
			f.Sysctls[appArmorSwitch], f.Program = 1, "/tmp/go-build1/b001/exe/coracle"
		},
			`^failed user-namespaces: .*no profile can name.*restrict_unprivileged_userns=0`},
		"a hardened Debian": {func(f *Facts) { refused(f); f.Sysctls[debianSwitch] = 0 }, `^failed user-namespaces: .*unprivileged_userns_clone=1`},
		"a hardened RHEL":   {func(f *Facts) { refused(f); f.Sysctls[maxUserNamespaces] = 0 }, `^failed user-namespaces: .*max_user_namespaces=15000`},
		"no CONFIG_USER_NS": {func(f *Facts) { refused(f); delete(f.Sysctls, maxUserNamespaces) }, `^failed user-namespaces: .*CONFIG_USER_NS`},
		"a user in Docker":  {refused, `^failed user-namespaces: .*not permitted.*privileged`},
		"root in Docker": {func(f *Facts) { asRoot(f); f.MissingCapabilities, f.Trials = []string{"CAP_SYS_ADMIN"}, nil },
			`^failed privileges: .*CAP_SYS_ADMIN.*privileged`},
		"root with read-only cgroups": {func(f *Facts) { asRoot(f); noCgroup(f); f.Cgroup.Problem = "read-only file system" }, `^failed cgroups: .*read-only`},
		"a covered /proc":             {func(f *Facts) { f.Trials.Mounts = "mount /proc: operation not permitted" }, `^failed mounts: .*privileged`},
		"no uidmap":                   {func(f *Facts) { f.MappersInstalled = false }, `^warning subordinate-ids: .*runAsUser.*fsGroup.*nginx.*apt-get install uidmap`},
		"Fedora and a directory's user": {func(f *Facts) {
			f.Granted, f.MappersInstalled, f.Distributions = f.Granted.Alone(), false, []string{"fedora"}
		},
			`^warning subordinate-ids: .*usermod --add-subuids 165536-231071 --add-subgids 165536-231071 ann.*dnf install shadow-utils`},
		"a newuidmap that fails": {func(f *Facts) { f.MappingProblem = "map the subordinate ids: denied" }, `^warning subordinate-ids: .*denied.*setuid`},
		"few ids":                {func(f *Facts) { f.Used.SubUIDs = rootless.Ranges{{Start: 100000, Count: 1000}} }, `^warning subordinate-ids: .*up to 1000 only`},
		"Ubuntu 22.04": {func(f *Facts) { f.Cgroup.Controllers = []string{"memory", "pids"} },
			`^warning cgroups: CPU limits of pods and nodes are not enforced,\nbecause systemd does not delegate the cpu .*Delegate=cpu memory pids`},
		"after su": {func(f *Facts) { noCgroup(f); f.Cgroup.Manager = false },
			`^warning cgroups: CPU, memory and process limits .* metrics are estimates.*loginctl enable-linger ann`},
		"systemd refuses":       {func(f *Facts) { noCgroup(f); f.Cgroup.Problem = "access denied" }, `^warning cgroups: .*access denied.*systemd-run`},
		"no systemd":            {func(f *Facts) { f.Cgroup = Cgroup{V2: true} }, `^warning cgroups: .*no systemd to ask.*chown`},
		"cgroup v1":             {func(f *Facts) { f.Cgroup = Cgroup{Systemd: true} }, `^warning cgroups: .*unified_cgroup_hierarchy=1`},
		"a Raspberry Pi":        {func(f *Facts) { asRoot(f); f.Cgroup.Controllers = []string{"cpu", "pids"} }, `^warning cgroups: memory limits.*cgroup_enable=memory`},
		"a home on NFS":         {func(f *Facts) { f.Home.FileSystem, f.Trials.Overlay = "NFS", "invalid argument" }, `^failed overlayfs: .*on NFS.*Set CORACLE_HOME`},
		"a noexec home":         {func(f *Facts) { f.Home.NoExec = true }, `^failed home: .*noexec`},
		"a closed home":         {func(f *Facts) { f.Home, f.Trials.Overlay = Home{Problem: "permission denied"}, "denied" }, `^failed home: .*permission denied`},
		"a full disk":           {func(f *Facts) { f.Home.FreeBytes, f.Trials.Overlay = 0, "no space" }, `^failed disk: .*is full`},
		"little room":           {func(f *Facts) { f.Home.FreeBytes = 200 << 20 }, `^warning disk: only 200 MiB`},
		"no veth":               {func(f *Facts) { f.Trials.Veth = "not supported" }, `^failed veth: .*modprobe -a veth$`},
		"no nftables":           {func(f *Facts) { f.Trials.Nftables = "not supported" }, `^failed nftables: .*modprobe -a nf_tables`},
		"an old kernel":         {func(f *Facts) { f.Kernel = "5.4.0-200-generic" }, `^warning kernel: .*5\.12`},
		"root on it":            {func(f *Facts) { asRoot(f); f.Kernel = "5.4.0-200-generic" }, `^$`},
		"few files":             {func(f *Facts) { f.OpenFiles = 1024 }, `^warning open-files: .*'ann hard nofile`},
		"no watchers":           {func(f *Facts) { f.InotifyProblem = "too many open files" }, `^warning inotify: .*max_user_instances=1024`},
		"few keys":              {func(f *Facts) { f.Sysctls[maxKeys] = 20 }, `^warning keyrings: .*maxkeys=20000`},
		"macOS":                 {func(f *Facts) { *f = Facts{PlatformProblem: "this is macOS\nUse a Linux VM"} }, `^failed platform: .*Linux VM`},
		"sudo in a user's home": {func(f *Facts) { f.Home.Owner = new(f.Granted); asRoot(f) }, `^failed home: .*user 1000.*without sudo`},
		"ids that moved": {func(f *Facts) {
			f.Home.Owner = new(f.Granted)
			f.Granted.SubUIDs = rootless.Ranges{{Start: 300000, Count: 65536}}
		},
			`^failed home: .*--add-subuids 100000-165535.*sudo rm -rf '/home/ann/my state'$`},
	} {
		facts := desktop()
		c.change(&facts)
		var said []string
		for _, finding := range Judge(facts) {
			if finding.Status != OK {
				said = append(said, fmt.Sprintf("%s %s: %s", finding.Status, finding.Check, finding))
			}
		}
		if len(said) > 1 || !regexp.MustCompile("(?s)"+c.want).MatchString(strings.Join(said, "")) {
			t.Errorf("%s: want one match of %s, got:\n%s", name, c.want, strings.Join(said, "\n"))
		}
	}
}

func TestAnyPathStaysTextInTheAppArmorRemedy(t *testing.T) {
	remedy := appArmorRemedy(`/home/o'hara/$(exit 1) 도구/*/coracle`)
	write, _, _ := strings.Cut(strings.Split(remedy, "\n")[1], " | sudo tee")
	out, err := exec.Command(testenv.NeedProgram(t, "sh"), "-c", write).Output()
	if want := `profile coracle "/home/o'hara/$(exit 1) 도구/\*/coracle" flags`; err != nil || !strings.Contains(string(out), want) {
		t.Errorf("%s prints %s (%v)", write, out, err)
	}
}

func TestAHomeKeepsItsIDsUnlessTheyCanGrow(t *testing.T) {
	all := desktop().Granted
	part := all
	part.SubUIDs = rootless.Ranges{{Start: 100010, Count: 10}}
	for name, c := range map[string]struct {
		owner   *rootless.IDs
		running bool
		want    int64
	}{
		"new": {nil, false, 65536}, "one id": {new(all.Alone()), false, 65536}, "one id in use": {new(all.Alone()), true, 0}, "they would shift": {&part, false, 10},
	} {
		f := desktop()
		f.Home.Owner = c.owner
		if got := f.chooseIDs(c.running).SubUIDs.Count(); got != c.want {
			t.Errorf("%s: it gets %d subordinate ids, want %d", name, got, c.want)
		}
	}
}
