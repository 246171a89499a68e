package suggest

import "testing"

func TestNearest(t *testing.T) {
	choices := []string{"web", "worker2", "worker", "frontend-5594d98bd6-nl7dq"}
	for name, want := range map[string]string{
		"wbe": "web", "WEB": "web", "wroker": "worker", "worker3": "worker", "frontend": choices[3], "fronted": choices[3], "database": "", "": "",
	} {
		if got := Nearest(name, choices); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}
