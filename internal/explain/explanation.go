// Package explain says why an object is in its present state. It only reads,
// and asks the scheduler's, controllers' and agent's own decision functions.
package explain

import (
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/coracle/coracle/internal/plaintext"
)

// Cause names a state for programs. Each kind's file declares its own.
type Cause string

// The causes that several kinds share.
const (
	// Healthy is an object that is as it should be.
	Healthy Cause = "Healthy"
	// Unknown is a state that could not be told, for the reasons in Gaps.
	Unknown Cause = "Unknown"
	// Finalizers is a deleted object that finalizers hold.
	Finalizers Cause = "Finalizers"
)

// Explanation is the answer about one object.
type Explanation struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Cause     Cause  `json:"cause"`
	// Summary is the present state in one sentence.
	Summary  string    `json:"summary"`
	Evidence []Section `json:"evidence,omitempty"`
	// Nodes are the scheduler's verdicts on a pod, and Probes the state of its probes. Evidence has them in words.
	Nodes  []NodeVerdict `json:"nodes,omitempty"`
	Probes []Probe       `json:"probes,omitempty"`
	// History is what happened earlier, and says nothing of the present.
	History []string `json:"history,omitempty"`
	// Next is what to do, or what happens next and when.
	Next []string `json:"next,omitempty"`
	// Because explains the object that this one's state comes from.
	Because *Explanation `json:"because,omitempty"`
	// Gaps are what could not be seen or is not modelled. Only the first of a chain has them.
	Gaps []string `json:"gaps,omitempty"`
}

// Section is some evidence under a title.
type Section struct {
	Title string   `json:"title"`
	Lines []string `json:"lines"`
}

// Root is the end of the chain of causes.
func (e *Explanation) Root() *Explanation {
	for e.Because != nil {
		e = e.Because
	}
	return e
}

// is gives the cause, and the rest of a sentence that starts with the object's kind and name.
func (e *Explanation) is(cause Cause, format string, args ...any) {
	e.Cause = cause
	e.Summary = fmt.Sprintf("%s %s %s.", e.Kind, e.Name, strings.TrimRight(fmt.Sprintf(format, args...), ". \n"))
}

// show adds a line of evidence under a title.
func (e *Explanation) show(title, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	for i := range e.Evidence {
		if e.Evidence[i].Title == title {
			e.Evidence[i].Lines = append(e.Evidence[i].Lines, line)
			return
		}
	}
	e.Evidence = append(e.Evidence, Section{Title: title, Lines: []string{line}})
}

func (e *Explanation) then(format string, args ...any) {
	e.Next = append(e.Next, fmt.Sprintf(format, args...))
}

// kubectl spells a command in the object's namespace.
func (e *Explanation) kubectl(format string, args ...any) string {
	if e.Namespace == "" || e.Namespace == "default" {
		return "kubectl " + fmt.Sprintf(format, args...)
	}
	return "kubectl -n " + e.Namespace + " " + fmt.Sprintf(format, args...)
}

// Print writes the chain for a terminal.
func (e *Explanation) Print(w io.Writer) {
	lead := ""
	for link := e; link != nil; link, lead = link.Because, "\nBecause: " {
		fmt.Fprintln(w, lead+plaintext.Line(link.Summary))
		for _, section := range link.Evidence {
			section.print(w)
		}
		Section{"Earlier", link.History}.print(w)
		Section{"Next", link.Next}.print(w)
	}
	Section{"Not seen", e.Gaps}.print(w)
}

func (s Section) print(w io.Writer) {
	if len(s.Lines) > 0 {
		fmt.Fprintf(w, "\n%s:\n", plaintext.Line(s.Title))
	}
	for _, line := range s.Lines {
		fmt.Fprintln(w, "  "+plaintext.Line(line))
	}
}

// when tells a time by the clock and against now: "09:30:05 (12s ago)".
func when(t, now time.Time) string {
	layout := time.TimeOnly
	if now.Sub(t).Abs() > 12*time.Hour {
		layout = time.DateTime
	}
	if t.After(now) {
		return fmt.Sprintf("%s (in %s)", t.Local().Format(layout), span(t.Sub(now)))
	}
	return fmt.Sprintf("%s (%s ago)", t.Local().Format(layout), span(now.Sub(t)))
}

// span is a length of time as kubectl words it.
func span(d time.Duration) string { return duration.HumanDuration(max(d, 0).Round(time.Second)) }

func count[N ~int | ~int32 | ~int64](n N, noun string) string { return plaintext.Count(n, noun) }

func some(names []string) string { return plaintext.Some(names) }
