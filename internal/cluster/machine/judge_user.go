package machine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// usualIDs reaches nobody (65534) and the user of distroless images (65532).
const usualIDs = 65535

func (f Facts) sysctlIs(name string, value int64) bool {
	set, exists := f.Sysctls[name]
	return exists && set == value
}

func judgeNamespaces(f Facts) *Finding {
	switch _, supported := f.Sysctls[maxUserNamespaces]; {
	case f.Granted.Root():
		return nil
	case f.NamespaceProblem == "":
		return fine("%s may act as root in one", f.User)
	case !supported:
		return fail("this kernel has no user namespaces", "Install a kernel with CONFIG_USER_NS, or run Coracle with sudo.")
	case f.sysctlIs(maxUserNamespaces, 0):
		return fail("user namespaces are switched off: "+maxUserNamespaces+" is 0", "Switch them on:"+setSysctl(maxUserNamespaces, 15000))
	case f.sysctlIs(debianSwitch, 0):
		return fail("only root may make user namespaces: "+debianSwitch+" is 0", "Allow it:"+setSysctl(debianSwitch, 1))
	case f.sysctlIs(appArmorSwitch, 1):
		return fail("AppArmor lets only the programs that it lists use user namespaces: "+appArmorSwitch+" is 1", appArmorRemedy(f.Program))
	}
	return fail("no user namespace can be used: "+f.NamespaceProblem,
		"In a container or a sandbox, run that privileged, or run Coracle outside it. Otherwise run Coracle with sudo.")
}

func appArmorRemedy(program string) string {
	everyone := setSysctl(appArmorSwitch, 0)
	if strings.Contains(program, "/go-build") {
		return "`go run` and `go test` put the program in a new place each time, which no profile can name.\n" +
			"Install it and run `coracle doctor` again, or lift the restriction for every program:" + everyone
	}
	var path strings.Builder
	for _, r := range program {
		if strings.ContainsRune(`\"*?[]{}^`, r) {
			path.WriteByte('\\')
		}
		path.WriteRune(r)
	}
	profile := fmt.Sprintf(`abi <abi/4.0>, profile coracle "%s" flags=(unconfined) { userns, }`, &path)
	return "List this program:" + commands(
		"printf '%s\\n' "+quote(profile)+" | sudo tee /etc/apparmor.d/coracle",
		"sudo apparmor_parser --replace /etc/apparmor.d/coracle",
	) + "\nOr lift the restriction for every program:" + everyone
}

func judgeIDs(f Facts) *Finding {
	const (
		single = "the cluster has one user id, because %s.\nContainers run as root only: runAsUser, runAsGroup, fsGroup, " +
			"and images that name or switch to another user (such as nginx, postgres and redis) fail"
		restart = "\nThen stop every cluster with `coracle down`, and start it again."
	)
	count := min(f.Used.SubUIDs.Count(), f.Used.SubGIDs.Count())
	switch {
	case f.Granted.Root() || f.NamespaceProblem != "":
		return nil
	case f.Granted.Single():
		remedy := "Grant some:" + grant(f.User, rootless.Ranges{f.FreeIDs}, rootless.Ranges{f.FreeIDs})
		if !f.MappersInstalled {
			remedy += installMappers(f.Distributions)
		}
		return warn(fmt.Sprintf(single, "/etc/subuid and /etc/subgid do not both give "+f.User+" more"), remedy+restart)
	case !f.MappersInstalled:
		return warn(fmt.Sprintf(single, "newuidmap and newgidmap are not installed"), "Install them:"+installMappers(f.Distributions)+restart)
	case f.MappingProblem != "":
		return warn(fmt.Sprintf(single, "it cannot "+f.MappingProblem),
			"Run Coracle under your login's own group and without no_new_privs. If that is so, reinstall newuidmap, which must be setuid or have capabilities."+restart)
	case f.Used.Single():
		return warn(fmt.Sprintf(single, "a cluster that began before "+f.User+" had more is still running"), strings.Replace(restart, "\nThen stop", "Stop", 1))
	case count < usualIDs:
		return warn(fmt.Sprintf("containers have the ids up to %d only, and many images use 65532 or 65534", count),
			"Grant more:"+grant(f.User, rootless.Ranges{f.FreeIDs}, rootless.Ranges{f.FreeIDs})+restart)
	}
	return fine("containers have the ids up to %d", count)
}

func grant(user string, uids, gids rootless.Ranges) string {
	line := "sudo usermod"
	for _, r := range uids {
		line += " --add-subuids " + rootless.Ranges{r}.String()
	}
	for _, r := range gids {
		line += " --add-subgids " + rootless.Ranges{r}.String()
	}
	return commands(line + " " + quote(user))
}

func installMappers(distributions []string) string {
	for _, known := range []struct{ distribution, command string }{
		{"debian", "sudo apt-get install uidmap"}, {"fedora", "sudo dnf install shadow-utils"}, {"suse", "sudo zypper install shadow"},
		{"arch", "sudo pacman -S shadow"}, {"alpine", "sudo apk add shadow-subids"},
	} {
		if slices.Contains(distributions, known.distribution) {
			return commands(known.command)
		}
	}
	return commands("# install the package that has newuidmap; it is usually called uidmap or shadow")
}

// usable are the ids that the user can map.
func (f Facts) usable() rootless.IDs {
	if !f.MappersInstalled || f.MappingProblem != "" {
		return f.Granted.Alone()
	}
	return f.Granted
}

// judgeOwner refuses a home whose files would have other owners than they were written with.
func judgeOwner(f Facts) *Finding {
	owner := f.Home.Owner
	if owner == nil || f.usable().Covers(*owner) {
		return nil
	}
	afresh := "\nOr give up its clusters and images:" + commands("sudo rm -rf "+quote(f.Home.Path))
	switch {
	case owner.UID != f.Granted.UID:
		return fail(fmt.Sprintf("%s belongs to user %d, who runs Coracle without root", f.Home.Path, owner.UID),
			"Run the command as that user, without sudo, or set CORACLE_HOME to another directory.")
	case owner.GID != f.Granted.GID:
		return fail(fmt.Sprintf("%s was written under group %d, and this process has group %d", f.Home.Path, owner.GID, f.Granted.GID),
			"Run the command under that group, as newgrp or sg does."+afresh)
	case f.Granted.Covers(*owner):
		return fail(f.Home.Path+" holds files of subordinate ids, which cannot be mapped now", "Run `coracle doctor`, and mend what it says of subordinate-ids."+afresh)
	}
	return fail(fmt.Sprintf("%s holds files of the subordinate ids %s, which %s no longer has", f.Home.Path, owner.SubUIDs, f.User),
		"If nobody else has them now, take them back:"+grant(f.User, owner.SubUIDs, owner.SubGIDs)+afresh)
}

// judgeKeyrings is about each container having a session keyring, which counts against its user.
func judgeKeyrings(f Facts) *Finding {
	switch keys, limited := f.Sysctls[maxKeys]; {
	case f.Granted.Root() || !limited:
		return nil
	case keys < 100:
		return warn(fmt.Sprintf("fewer than %d containers can run at once, because each takes a key", keys), "Allow more:"+setSysctl(maxKeys, 20000))
	default:
		return fine("nearly %d containers can run at once (%s)", keys, maxKeys)
	}
}
