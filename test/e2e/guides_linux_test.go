package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// TestGuides pastes each guide's blocks into bash. CONTRIBUTING.md gives the rules.
func TestGuides(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../../docs/guides/*.md")
	if pages = slices.DeleteFunc(pages, func(page string) bool { return filepath.Base(page) == "README.md" }); err != nil || len(pages) == 0 {
		t.Fatalf("found no guide: %v", err)
	}
	for _, page := range pages {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			guide, err := parseGuide(readPage(t, page))
			if err != nil {
				t.Fatal(err)
			}
			r := newReader(t, guide.cluster)
			for _, step := range guide.steps {
				what := fmt.Sprintf("the block at %s:%d prints what is shown", filepath.Base(page), step.line)
				if step.onlyLooks() {
					testenv.Eventually(t, what, func() error { return r.paste(step) })
				} else if err := r.paste(step); err != nil {
					t.Fatalf("want that %s: %v", what, err)
				}
			}
		})
	}
}

// guideReader is a shell in an empty directory, with coracle on its PATH.
type guideReader struct {
	t        *testing.T
	cluster  *rig.Cluster
	dir, bin string
}

func newReader(t *testing.T, cluster string) guideReader {
	for _, program := range []string{"bash", "kubectl", "curl"} {
		testenv.NeedProgram(t, program)
	}
	r := guideReader{t: t, cluster: rig.New(t), dir: t.TempDir(), bin: t.TempDir()}
	r.cluster.Name = cluster // so that a failure shows its logs, and deletes it
	if err := os.Symlink(r.cluster.Program, filepath.Join(r.bin, "coracle")); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r guideReader) paste(step guideStep) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), testenv.Patience)
	defer cancel()
	script := step.commands
	if step.shown == "" {
		script = "set -eo pipefail\n" + script
	}
	cmd := exec.CommandContext(ctx, "bash", "-c", script)
	cmd.Dir, cmd.Env = r.dir, append(r.cluster.Command("bash").Env, "PATH="+r.bin+":"+os.Getenv("PATH"), "no_proxy=*")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	var printed strings.Builder
	for lines := bufio.NewScanner(out); lines.Scan(); {
		fmt.Fprintln(&printed, lines.Text())
		if step.interrupted && matchesShown(step.shown, printed.String()) {
			cancel()
			_ = cmd.Wait() // it was killed
			return nil
		}
	}
	if err := cmd.Wait(); step.shown == "" && err != nil || step.shown != "" && !matchesShown(step.shown, printed.String()) {
		return fmt.Errorf("\n%s\nprints (%v):\n%s\nand the guide shows:\n%s", step.commands, err, &printed, step.shown)
	}
	return nil
}

type guide struct {
	cluster string
	steps   []guideStep
}

// guideStep is an sh block, and the text block that follows it.
type guideStep struct {
	line            int
	commands, shown string
	// interrupted is set if the output ends in ^C.
	interrupted bool
}

func parseGuide(page string) (g guide, err error) {
	checked := false
	for _, at := range regexp.MustCompile("(?ms)^ *```([^\n]*)\n(.*?)^ *```$").FindAllStringSubmatchIndex(page, -1) {
		line, language, body := 1+strings.Count(page[:at[0]], "\n"), page[at[2]:at[3]], page[at[4]:at[5]]
		switch last := len(g.steps) - 1; {
		case language == "sh":
			g.steps = append(g.steps, guideStep{line: line, commands: body})
		case language == "text" && last >= 0 && g.steps[last].shown == "" && strings.Trim(body, "…^C \n") != "":
			g.steps[last].shown, g.steps[last].interrupted = strings.CutSuffix(body, "^C\n")
			checked = true
		default:
			return g, fmt.Errorf("line %d: a block must be commands (sh), or some of their output (text)", line)
		}
	}
	if !checked {
		return g, errors.New("the guide shows no output, so nothing in it is checked")
	}
	deleted := regexp.MustCompile(`(?m)^coracle delete --name (\S+)$`).FindStringSubmatch(g.steps[len(g.steps)-1].commands)
	if deleted == nil {
		return g, errors.New("the guide must end with: coracle delete --name NAME")
	}
	g.cluster = deleted[1]
	return g, nil
}

// onlyLooks says that the block changes nothing, so that a reader who is early can run it again.
func (s guideStep) onlyLooks() bool {
	looks := regexp.MustCompile(`^(kubectl (get|describe|logs|top|events) |coracle (why|rehearse|capacity|status) |curl |echo )`)
	return !s.interrupted && !slices.ContainsFunc(strings.Split(strings.TrimSpace(s.commands), "\n"), func(line string) bool { return !looks.MatchString(line) })
}

// matchesShown compares whole outputs, apart from blank lines and the width of spaces.
// An ellipsis is any text within a line or, on a line of its own, any lines.
func matchesShown(shown, printed string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(squeezed(shown)) {
		if line == "…\n" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*"))
		}
	}
	return regexp.MustCompile(`\A` + pattern.String() + `\z`).MatchString(squeezed(printed))
}

func squeezed(text string) (lines string) {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			lines += strings.Join(words, " ") + "\n"
		}
	}
	return lines
}

func TestTheGuideCheckCanFail(t *testing.T) {
	const shown = "NAME  AGE\nweb-… 1/1 (x) …\n…\nend\n"
	for printed, want := range map[string]bool{
		"NAME AGE\nweb-a1   1/1 (x) 3s\n\nend":         true,
		"NAME AGE\nweb-a1 1/1 (x) 3s\nmore\nmore\nend": true,
		"NAME AGE\nweb-a1 0/1 (x) 3s\nend":             false,
		"NAME AGE\nweb-a1\n1/1 (x) 3s\nend":            false,
		"Warning\nNAME AGE\nweb-a1 1/1 (x) 3s\nend":    false,
		"NAME AGE\nweb-a1 1/1 (x) 3s\nend\nError":      false,
	} {
		if matchesShown(shown, printed) != want {
			t.Errorf("for %q, want %t", printed, want)
		}
	}
	const run, output = "```sh\ncoracle delete --name a\n```\n", "```text\ngone\n```\n"
	for page, want := range map[string]bool{
		run + output: true, "": false, run: false, output + run: false, run + "```text\n…\n```\n": false, run + output + output: false,
		run + output + "```console\n$ ls\n```\n": false, run + output + "```sh\nls\n```\n": false,
	} {
		if _, err := parseGuide(page); (err == nil) != want {
			t.Errorf("for %q: %v", page, err)
		}
	}
}
