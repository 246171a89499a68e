package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// format is the value of -o.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if value != "json" && value != "text" {
		return errors.New("use text or json")
	}
	*f = format(value)
	return nil
}

// outputFlag gives a report the -o flag.
func outputFlag(cmd *cobra.Command) *format {
	f := format("text")
	cmd.Flags().VarP(&f, "output", "o", "text or json")
	completeFlag(cmd, "output", func() []string { return []string{"text", "json"} })
	return &f
}

// print writes report as JSON, or has text write it, with cells parted by tabs.
func (f *format) print(out io.Writer, report any, text func(w io.Writer)) error {
	if *f == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	text(table)
	return table.Flush()
}

// row writes one line of a table.
func row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
	}
	fmt.Fprintln(w, strings.Join(texts, "\t"))
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func inColour(stream any) bool {
	return isTerminal(stream) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// progress writes what a command is doing to standard error.
type progress struct {
	w             io.Writer
	done, warning string
}

func newProgress(w io.Writer) progress {
	if inColour(w) {
		return progress{w, " \x1b[32m✓\x1b[0m ", "\x1b[33mWarning:\x1b[0m "}
	}
	return progress{w, " ✓ ", "Warning: "}
}

func (p progress) Step(format string, args ...any) { p.Note(p.done+format, args...) }
func (p progress) Warn(format string, args ...any) { p.Note(p.warning+format, args...) }
func (p progress) Note(format string, args ...any) { fmt.Fprintf(p.w, format+"\n", args...) }

// statusLine is progress that a terminal shows on one line, which each step overwrites.
type statusLine struct {
	progress
	inPlace bool
}

func (p progress) line() statusLine { return statusLine{p, inColour(p.w)} }

func (s statusLine) show(format string, args ...any) {
	if s.inPlace {
		fmt.Fprintf(s.w, "\r\x1b[K"+format, args...)
	} else {
		s.Note(format, args...)
	}
}

func (s statusLine) clear() {
	if s.inPlace {
		s.show("")
	}
}
