package pull

import (
	"strings"
	"testing"

	"github.com/distribution/reference"
)

func FuzzMatches(f *testing.F) {
	const host = "registry.invalid:5000"
	image, err := reference.ParseNamed(host + "/team/app")
	if err != nil {
		f.Fatal(err)
	}
	for _, pattern := range []string{"", host, "https://" + host + "/v2/team", "*.invalid:5000", "registry.invalid", "other.invalid/" + host, "["} {
		f.Add(pattern)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		named := strings.HasPrefix(pattern+"/", host+"/") || strings.Contains(pattern+"/", "://"+host+"/")
		if matches(pattern, image) && !named && !strings.ContainsAny(pattern, `*?[\`) {
			t.Errorf("the login for %q would go to %s", pattern, host)
		}
	})
}
