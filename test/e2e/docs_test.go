package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/coracle/coracle/test/rig"
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	generated, err := exec.Command(rig.Program(t), "reference").Output()
	if diff := cmp.Diff(readPage(t, "../../docs/commands.md"), string(generated)); err != nil || diff != "" {
		t.Errorf("%v\n%s\nRun: go run ./cmd/coracle reference > docs/commands.md", err, diff)
	}
}

func TestLinksResolveAndReachEveryPage(t *testing.T) {
	t.Parallel()
	const root = "../.."
	pages, reached := []string{root + "/README.md"}, map[string]bool{root + "/README.md": true}
	for i := 0; i < len(pages); i++ {
		prose := regexp.MustCompile("`[^`\n]*`").ReplaceAllString(proseOf(t, pages[i]), "")
		for _, link := range regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(prose, -1) {
			target := pages[i]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(pages[i]), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", pages[i], err)
				continue
			}
			if link[2] != "" && !slices.Contains(anchorsOf(t, target), link[2]) {
				t.Errorf("%s: %s has no heading #%s", pages[i], target, link[2])
			}
			if strings.HasSuffix(target, ".md") && !reached[target] {
				pages, reached[target] = append(pages, target), true
			}
		}
	}
	err := filepath.WalkDir(root+"/docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") && !reached[path] {
			t.Errorf("no links lead from the README to %s", path)
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

// proseOf leaves out a page's fenced blocks.
func proseOf(t *testing.T, page string) string {
	return regexp.MustCompile("(?ms)^ *```.*?^ *```$").ReplaceAllString(readPage(t, page), "")
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(t *testing.T, page string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(proseOf(t, page), -1) {
		words := regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
