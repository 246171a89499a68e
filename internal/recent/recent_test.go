package recent

import "testing"

func TestOnlyWhatIsUsedOutlastsTheLimit(t *testing.T) {
	c := Cache[int]{Limit: 10}
	c.Put([]byte("used"), 1)
	c.Put([]byte("idle"), 2)
	for i := range 100 {
		c.Put([]byte{byte(i)}, i)
		if value, found := c.Get([]byte("used")); !found || value != 1 {
			t.Fatalf("after %d others, the used key has %d, %t", i, value, found)
		}
	}
	if _, found := c.Get([]byte("idle")); found || len(c.young)+len(c.old) > 2*c.Limit {
		t.Errorf("it holds %v and %v", c.young, c.old)
	}
}
