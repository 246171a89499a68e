// Package demo gives guided tours. A tour runs this program's real commands on
// a cluster in a temporary home, and shows what they print.
package demo

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// patience bounds each command and each wait.
const patience = 2 * time.Minute

// Audience is who a tour is for.
type Audience struct {
	Out    io.Writer
	Colour bool
	// Keys is the terminal to wait on between steps. Without one the tour does not pause.
	Keys io.Reader
}

// Stage is what a tour acts on. After an error its methods do nothing.
type Stage struct {
	ctx      context.Context
	audience Audience
	program  string
	dir      string
	steps    int
	err      error
}

// Run gives a tour, and removes its cluster however the tour ends.
func Run(ctx context.Context, tour Tour, audience Audience) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := scratchDir()
	if err != nil {
		return fmt.Errorf("make a home for the tour's cluster: %w", err)
	}
	s := &Stage{ctx: ctx, audience: audience, program: program, dir: dir}
	if s.err = saveImage(filepath.Join(dir, "web.tar"), program); s.err == nil {
		tour.give(s)
	}
	if out, err := s.command(context.WithoutCancel(ctx), "coracle delete").CombinedOutput(); err != nil {
		return errors.Join(s.err, fmt.Errorf("delete the tour's cluster in %s: %w: %s", dir, err, out))
	}
	return errors.Join(s.err, rootless.RemoveAll(dir))
}

// scratchDir prefers the user's cache, since /tmp often forbids running programs.
func scratchDir() (string, error) {
	if cache, err := os.UserCacheDir(); err == nil && os.MkdirAll(cache, 0o700) == nil {
		return os.MkdirTemp(cache, "coracle-demo-")
	}
	return os.MkdirTemp("", "coracle-demo-")
}

// command runs a line that starts with "coracle" or "kubectl". Its words hold no spaces.
func (s *Stage) command(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.program, strings.Fields(strings.TrimPrefix(line, "coracle "))...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "CORACLE_OFFLINE=1", "CORACLE_HOME="+s.dir,
		"KUBECONFIG="+filepath.Join(s.dir, "kubeconfig"), "KUBECACHEDIR="+filepath.Join(s.dir, "cache"), "KUBERC=off")
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 30*time.Second
	return cmd
}

func (s *Stage) print(style, text string) {
	if s.audience.Colour {
		text = "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	fmt.Fprintln(s.audience.Out, text)
}

// Step starts a step of the tour by saying what it is about.
func (s *Stage) Step(text string) {
	if s.steps > 0 {
		s.pause()
	}
	if s.steps++; s.err == nil {
		s.print("1", fmt.Sprintf("%d. %s", s.steps, text))
	}
}

// Close ends the tour with a last word.
func (s *Stage) Close(text string) {
	if s.err == nil {
		s.print("1", "\n"+text)
	}
}

func (s *Stage) pause() {
	if s.err != nil {
		return
	}
	if s.audience.Keys == nil {
		fmt.Fprintln(s.audience.Out)
		return
	}
	s.print("2", "\nPress Enter to go on, or Ctrl-C to leave.")
	pressed := make(chan struct{})
	go func() { // a read of the terminal cannot be cancelled; the program ends soon after
		defer close(pressed)
		_, _ = bufio.NewReader(s.audience.Keys).ReadString('\n')
	}()
	select {
	case <-pressed:
	case <-s.ctx.Done():
		s.err = s.ctx.Err()
	}
}

func (s *Stage) prompt(line string) { s.print("36", "\n$ "+line) }

func (s *Stage) fail(line string, err error) {
	if err != nil {
		s.err = fmt.Errorf("%s: %w", line, cmp.Or(s.ctx.Err(), err))
	}
}

// Show runs a command in front of the audience.
func (s *Stage) Show(line string) {
	if s.err != nil {
		return
	}
	s.prompt(line)
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	cmd := s.command(ctx, line)
	cmd.Stdout, cmd.Stderr = s.audience.Out, s.audience.Out
	s.fail(line, cmd.Run())
}

// Apply shows a manifest, and applies it from a file of this name.
func (s *Stage) Apply(file, manifest string) {
	if s.err != nil {
		return
	}
	manifest = strings.TrimPrefix(manifest, "\n")
	s.prompt("cat " + file)
	fmt.Fprint(s.audience.Out, manifest)
	s.err = os.WriteFile(filepath.Join(s.dir, file), []byte(manifest), 0o600)
	s.Show("kubectl apply -f " + file)
}

// Find returns the first match of pattern in a command's output, once there is one. It shows nothing.
func (s *Stage) Find(line, pattern string) string {
	return string(regexp.MustCompile(pattern).Find(s.await(line, pattern)))
}

// ShowWhen runs a command until its output matches want, and shows that run.
func (s *Stage) ShowWhen(line, want string) {
	if out := s.await(line, want); s.err == nil {
		s.prompt(line)
		_, s.err = s.audience.Out.Write(out)
	}
}

// ShowFrom is ShowWhen for a long output, of which it shows the part from a heading on.
func (s *Stage) ShowFrom(heading, line, want string) {
	if out := s.await(line, want); s.err == nil {
		s.prompt(fmt.Sprintf("%s | sed -n '/^%s/,$p'", line, heading))
		_, s.err = s.audience.Out.Write(out[bytes.Index(out, []byte("\n"+heading))+1:])
	}
}

func (s *Stage) await(line, want string) []byte {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	var last []byte
	for pattern := regexp.MustCompile(want); s.err == nil; time.Sleep(250 * time.Millisecond) {
		out, _ := s.command(ctx, line).CombinedOutput()
		// A rehearsal that finds harm exits with 1, so only the output counts.
		if pattern.Match(out) {
			return out
		}
		if ctx.Err() != nil {
			s.fail(line, fmt.Errorf("it never printed %q; the last that it printed was:\n%s", want, last))
		}
		last = out
	}
	return nil
}

// Watch starts a command that keeps printing, shows action once the watch is
// open, and then shows what the watch printed up to a line that matches want.
func (s *Stage) Watch(line, action, want string) {
	if s.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	// At this verbosity kubectl logs each response, which tells when the watch is open.
	cmd := s.command(ctx, line+" -v=6")
	stdout, outErr := cmd.StdoutPipe()
	log, logErr := cmd.StderrPipe()
	if s.fail(line, errors.Join(outErr, logErr, cmd.Start())); s.err != nil {
		return
	}
	defer func() {
		cancel()
		_ = cmd.Wait() // it was interrupted
	}()
	s.fail(line, copyUntil(io.Discard, log, "watch=true"))
	if s.Show(action); s.err == nil {
		s.prompt(line + "    # running in another terminal")
		s.fail(line, copyUntil(s.audience.Out, stdout, want))
	}
}

func copyUntil(w io.Writer, r io.Reader, want string) error {
	pattern := regexp.MustCompile(want)
	for lines := bufio.NewScanner(r); lines.Scan(); {
		if fmt.Fprintln(w, lines.Text()); pattern.Match(lines.Bytes()) {
			return nil
		}
	}
	return fmt.Errorf("it ended without printing %q", want)
}
