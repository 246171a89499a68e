package compatibility

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite docs/compatibility.md")

const introduction = `# Compatibility

<!-- Generated from internal/api/compatibility. Edit the table there and run: go generate ./internal/api/compatibility -->

Coracle behaves as Kubernetes 1.34 does, apart from what this page lists. Anything else that a client can tell apart is a bug.
Writing something that is stored but not acted on earns a warning that names it.
`

func page() string {
	var page strings.Builder
	row := func(left, right string) {
		escape := strings.NewReplacer("|", `\|`).Replace
		fmt.Fprintf(&page, "| %s | %s |\n", escape(left), escape(right))
	}
	page.WriteString(introduction)
	for _, area := range areas() {
		fmt.Fprintf(&page, "\n## %s\n", area.title)
		if len(area.inert) > 0 {
			page.WriteString("\n| Stored, not acted on | Effect |\n| --- | --- |\n")
		}
		for _, inert := range area.inert {
			row(inert.subject, inert.effect)
		}
		if len(area.differences) > 0 {
			page.WriteString("\n| Difference | Reason |\n| --- | --- |\n")
		}
		for _, difference := range area.differences {
			row(difference.what, difference.why)
		}
	}
	return page.String()
}

func TestPageIsCurrent(t *testing.T) {
	const path = "../../../docs/compatibility.md"
	if *update {
		if err := os.WriteFile(path, []byte(page()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	written, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(written), page()); diff != "" {
		t.Errorf("docs/compatibility.md is stale; run: go generate ./internal/api/compatibility\n%s", diff)
	}
}
