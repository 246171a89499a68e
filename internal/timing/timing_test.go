package timing

import (
	"math"
	"testing"
	"time"
)

func TestDoublingStopsAtItsLimit(t *testing.T) {
	for failures, want := range map[int]time.Duration{-1: 0, 0: 0, 1: time.Second, 3: 4 * time.Second, 7: time.Minute, math.MaxInt: time.Minute} {
		if got := Doubling(time.Second, time.Minute, failures); got != want {
			t.Errorf("%d failures wait %v, want %v", failures, got, want)
		}
	}
}

func TestZeroIsNeverSooner(t *testing.T) {
	var never time.Time
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	for _, pair := range [][2]time.Time{{early, late}, {late, early}, {never, early}, {early, never}} {
		if got := Sooner(pair[0], pair[1]); !got.Equal(early) {
			t.Errorf("the sooner of %v is %v", pair, got)
		}
	}
}

func TestAVastCountKeepsItsSign(t *testing.T) {
	if Seconds(math.MaxInt64) < Seconds(math.MaxInt32) || Seconds(math.MinInt64) > Seconds(math.MinInt32) {
		t.Errorf("the extremes are %v and %v", Seconds(math.MaxInt64), Seconds(math.MinInt64))
	}
}

func TestAFarWakeUpIsApproachedByTheMinute(t *testing.T) {
	if far, near := Nap(time.Now().Add(8*time.Hour)), Nap(time.Now().Add(time.Second)); far != time.Minute || near > time.Second {
		t.Errorf("the naps are %v and %v", far, near)
	}
}
