package version

import (
	"runtime/debug"
	"testing"
)

func TestRecordedBuild(t *testing.T) {
	for _, c := range []struct{ module, revision, version, commit string }{
		{"", "", "(devel)", ""},
		{"v1.2.0", "", "v1.2.0", ""},
		{"v1.2.0-rc-1", "", "v1.2.0-rc-1", ""},
		{"v0.0.0-20260101120000-0123456789ab", "", "v0.0.0-20260101120000-0123456789ab", "0123456789ab"},
		{"v1.2.0+dirty", "0123456789abcdef", "v1.2.0+dirty", "0123456789abcdef"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: c.module}}
		if c.revision != "" {
			info.Settings = []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: c.revision}}
		}
		if version, commit := recorded(info); version != c.version || commit != c.commit {
			t.Errorf("%+v: got %q and %q", c, version, commit)
		}
	}
}
