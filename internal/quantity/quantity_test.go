package quantity

import "testing"

func FuzzParse(f *testing.F) {
	for _, text := range []string{"250m", "512Mi", "1Pi", "2Pi", "-1", "1e99", "1e999999999", "1e-999999999", "."} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if q, err := Parse(text); err == nil && (q.MilliValue() < 0 || q.MilliValue() > 1000<<50) {
			t.Errorf("%q is read as %d thousandths", text, q.MilliValue())
		}
	})
}
