package machine

import (
	"fmt"
	"slices"
	"strings"
)

// Status is how a check went.
type Status string

// A cluster runs despite a Warning, and does not after Failed.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Remedy has its commands on indented lines of their own.
	Remedy string `json:"remedy,omitempty"`
}

// String gives the detail, and the remedy below it.
func (f Finding) String() string {
	return strings.TrimSpace(f.Detail + "\n" + f.Remedy)
}

// Error makes a finding that has failed an error.
func (f Finding) Error() string { return f.String() }

// Findings are in the order in which to mend them.
type Findings []Finding

// With returns those of one status.
func (fs Findings) With(status Status) Findings {
	return slices.DeleteFunc(slices.Clone(fs), func(f Finding) bool { return f.Status != status })
}

// Judge leaves out a check that does not apply, or that an earlier failure kept from being made.
func Judge(f Facts) (findings Findings) {
	if f.PlatformProblem != "" {
		detail, remedy, _ := strings.Cut(f.PlatformProblem, "\n")
		return Findings{{"platform", Failed, detail, remedy}}
	}
	for _, check := range []struct {
		name  string
		judge func(Facts) *Finding
	}{
		{"kernel", judgeKernel}, {"privileges", judgePrivileges}, {"user-namespaces", judgeNamespaces}, {"subordinate-ids", judgeIDs},
		{"home", judgeHome}, {"disk", judgeDisk}, {"cgroups", judgeCgroups},
		{"mounts", judgeMounts}, {"overlayfs", judgeOverlay}, {"veth", judgeVeth}, {"nftables", judgeNftables},
		{"open-files", judgeOpenFiles}, {"inotify", judgeInotify}, {"keyrings", judgeKeyrings},
	} {
		if finding := check.judge(f); finding != nil {
			finding.Check = check.name
			findings = append(findings, *finding)
		}
	}
	return findings
}

func fine(format string, args ...any) *Finding {
	return &Finding{Status: OK, Detail: fmt.Sprintf(format, args...)}
}

func warn(detail, remedy string) *Finding {
	return &Finding{Status: Warning, Detail: detail, Remedy: remedy}
}

func fail(detail, remedy string) *Finding {
	return &Finding{Status: Failed, Detail: detail, Remedy: remedy}
}

func commands(lines ...string) string { return "\n    " + strings.Join(lines, "\n    ") }

// quote makes text one word of a shell command.
func quote(text string) string {
	plain := func(r rune) bool {
		return r > 127 || strings.ContainsRune("/._-+:@", r) || 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9'
	}
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !plain(r) }) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// setSysctl sets it now and at every boot.
func setSysctl(name string, value int64) string {
	return commands(fmt.Sprintf("echo %s=%d | sudo tee -a /etc/sysctl.d/99-coracle.conf && sudo sysctl --system", name, value))
}

func judgeKernel(f Facts) *Finding {
	var major, minor int
	_, err := fmt.Sscanf(f.Kernel, "%d.%d", &major, &minor)
	needed, why := 2, "real containers need"
	if !f.Granted.Root() {
		needed, why = 12, "real containers without root need"
	}
	if err != nil || major > 5 || major == 5 && minor >= needed {
		return fine("Linux %s", f.Kernel)
	}
	// Only a warning, because some distributions bring newer features to an old kernel. The trials tell.
	return warn(fmt.Sprintf("%s Linux 5.%d or later, and this is %s", why, needed, f.Kernel), "Install a newer kernel.")
}

func judgePrivileges(f Facts) *Finding {
	switch {
	case !f.Granted.Root():
		return nil
	case len(f.MissingCapabilities) > 0:
		return fail(fmt.Sprintf("real containers need %s, which this process lacks", strings.Join(f.MissingCapabilities, " and ")), "In a container, run that privileged.")
	case f.NamespaceProblem != "":
		return fail("root cannot make namespaces: "+f.NamespaceProblem, "In a container, run that privileged.")
	}
	return fine("running as root")
}
