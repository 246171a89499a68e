package rehearse

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/coracle/coracle/internal/plaintext"
)

// Print writes the report for a terminal, with cells parted by tabs.
func (r *Result) Print(w io.Writer) {
	fmt.Fprintln(w, plaintext.Line(r.Summary))
	if r.Sizing != nil {
		fmt.Fprintln(w, plaintext.Line(r.Sizing.Summary))
	}
	if len(r.Pods) > 0 {
		fmt.Fprintln(w, "\nPOD\tON\tOUTCOME")
	}
	for _, o := range r.Pods {
		fmt.Fprintf(w, "%s\t%s\t%s\n", plaintext.Line(o.Namespace+"/"+o.Name), plaintext.Line(o.From), plaintext.Line(o.String()))
	}
	section(w, "Outages", r.Outages)
	section(w, "Steps", r.Steps)
	section(w, "Cannot tell", r.Doubts)
	section(w, "Not seen", r.Gaps)
}

func section[T any](w io.Writer, title string, lines []T) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s:\n", title)
	}
	for _, line := range lines {
		fmt.Fprintln(w, "  "+plaintext.Line(fmt.Sprint(line)))
	}
}

// String is what happens to the pod, to follow its name.
func (o *Outcome) String() string {
	text := map[Fate]string{
		Moves: "moves to " + o.To, Returns: "comes back", Stays: "stays", Removed: "is removed", Uncertain: "is uncertain",
		Stranded: "has nowhere to go", Lost: "is lost for good", Blocks: "blocks the drain", Refused: "is refused",
	}[o.Fate]
	if o.PreemptedBy != "" {
		text = "is preempted by " + o.PreemptedBy + ", and " + text
	}
	if len(o.LostVolumes) > 0 {
		text = "loses local data in " + strings.Join(o.LostVolumes, ", ") + ", and " + text
	}
	if o.Reason != "" {
		text += ": " + o.Reason
	}
	return text
}

func (o *Outage) String() string {
	until := "and stays so"
	if o.Recovers {
		until = "until a pod is Ready again"
	}
	return fmt.Sprintf("Service %s/%s has no ready endpoint when %s goes, %s", o.Namespace, o.Service, o.Node, until)
}

func (s Step) String() string {
	if s.AfterSeconds == nil {
		return s.Text
	}
	return fmt.Sprintf("%-8s %s", time.Duration(*s.AfterSeconds*float64(time.Second)).Round(100*time.Millisecond), s.Text)
}

func (s *Sizing) summary() string {
	switch {
	case s.Need == 0:
		return "More nodes would not let it finish with a place for every pod."
	case s.Need > s.Have:
		return fmt.Sprintf("To give every pod a place throughout, it needs %s like %s, and has %d.", plaintext.Count(s.Need, "node"), s.Like, s.Have)
	}
	return fmt.Sprintf("To give every pod a place throughout, it needs %s, and has %d.", plaintext.Count(s.Need, "node"), s.Have)
}
