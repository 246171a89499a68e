// Package plaintext keeps other people's text from acting on a terminal.
package plaintext

import (
	"strconv"
	"strings"
	"unicode"
)

// Line spells out control characters, line breaks and changes of direction, such as \x1b.
func Line(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\t':
			out.WriteByte(' ')
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}
