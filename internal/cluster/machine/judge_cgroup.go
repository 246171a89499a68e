package machine

import (
	"fmt"
	"slices"
	"strings"
)

func judgeCgroups(f Facts) *Finding {
	c := f.Cgroup
	var missing, limits []string
	for _, controller := range [][2]string{{"cpu", "CPU"}, {"memory", "memory"}, {"pids", "process"}} {
		if !slices.Contains(c.Controllers, controller[0]) {
			missing, limits = append(missing, controller[0]), append(limits, controller[1])
		}
	}
	switch {
	case f.Trials == nil:
		return nil
	case len(missing) == 0 && c.V2:
		return fine("v2, with the cpu, memory and pids controllers")
	case len(missing) == 0:
		return fine("v1, with the cpu, memory and pids controllers")
	case f.Granted.Root() && !c.Made && c.Problem != "":
		return fail("root cannot use cgroups: "+c.Problem, "In a container, run that privileged.")
	}
	off := fmt.Sprintf("%s limits of pods and nodes are not enforced", list(limits))
	if slices.Contains(missing, "memory") {
		off += ", and metrics are estimates that leave out cached files"
	}
	why, remedy := cgroupCause(f, missing)
	return warn(off+",\nbecause "+why, remedy)
}

func cgroupCause(f Facts, missing []string) (why, remedy string) {
	const restart = "\nThen run `coracle down` and `coracle up`."
	c, lacks := f.Cgroup, strings.Join(missing, " or ")
	switch {
	case !c.V2:
		return "this machine has cgroup v1, which only root can use",
			"Boot with systemd.unified_cgroup_hierarchy=1 on the kernel's command line, or run Coracle with sudo."
	case f.Granted.Root():
		return "the cgroup has no " + lacks + " controller",
			"Take any cgroup_disable off the kernel's command line (a Raspberry Pi needs cgroup_enable=memory). In a container, give that the controller."
	case c.Made && c.Systemd:
		return "systemd does not delegate the " + lacks + " controller to users", "Have it do so:" + commands(
			"sudo mkdir -p /etc/systemd/system/user@.service.d",
			`printf '[Service]\nDelegate=cpu memory pids\n' | sudo tee /etc/systemd/system/user@.service.d/delegate.conf`,
			"sudo systemctl daemon-reload",
		) + "\nThen reboot, or log out of every session and in again."
	case c.Made:
		return "the delegated cgroup has no " + lacks + " controller", "Add it to cgroup.subtree_control in each cgroup above." + restart
	case !c.Systemd:
		return "no cgroup is delegated to " + f.User + ", and there is no systemd to ask",
			"Have root make a cgroup, chown it to you, and move your shell into a child of it. Or run Coracle with sudo."
	case !c.Manager:
		return "systemd runs no user manager for " + f.User + ", as after su or sudo -u",
			"Start one that stays:" + commands("sudo loginctl enable-linger "+quote(f.User)) + restart
	}
	return strings.TrimSuffix("systemd gave no cgroup: "+c.Problem, ": "), "See why with:" + commands("systemd-run --user --scope -p Delegate=yes true", "journalctl --user -n 20")
}

func list(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " and " + words[last]
}
