package controller

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFailingSyncStillWakesOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deadline := time.Now().Add(100 * time.Second)
		var calls []time.Time
		loop := NewLoop("test", 1, func(context.Context, Key) (time.Time, error) {
			calls = append(calls, time.Now())
			return deadline, errors.New("over quota")
		})
		loop.Add(Key{Name: "job"})
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := loop.Run(ctx); err != nil {
			t.Fatal(err)
		}
		if !slices.ContainsFunc(calls, deadline.Equal) {
			t.Errorf("no call came at %v: %v", deadline, calls)
		}
		if len(calls) > 25 {
			t.Errorf("%d calls in an hour are no back-off", len(calls))
		}
	})
}

func TestASyncThatIsPutOffKeepsItsBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var restUntil time.Time
		tries := 0
		loop := NewLoop("test", 1, func(context.Context, Key) (time.Time, error) {
			if time.Now().Before(restUntil) {
				return restUntil, ErrPutOff
			}
			tries++
			restUntil = time.Now().Add(40 * time.Millisecond)
			return time.Time{}, errors.New("over quota")
		})
		loop.Add(Key{Name: "set"})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := loop.Run(ctx); err != nil {
			t.Fatal(err)
		}
		if tries != 14 {
			t.Errorf("%d tries in a minute; a wait that doubles from 5 ms gives 14", tries)
		}
	})
}
