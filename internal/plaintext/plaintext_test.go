package plaintext

import "testing"

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"노드 'a' \"b\"":       "노드 'a' \"b\"",
		"\x1b[2Jgone\r\n":    `\x1b[2Jgone\r\n`,
		"a\tb\u009b\u202ecd": `a b\u009b\u202ecd`,
		"\x9b":               "\ufffd",
	} {
		if got := Line(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
