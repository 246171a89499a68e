package httplimit

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
)

func TestRequestsPastTheLimitAreToldToTryAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish := make(chan struct{})
		handler := Requests(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-finish }), 3)
		answers := make(chan *httptest.ResponseRecorder, 5)
		ask := func() {
			answer := httptest.NewRecorder()
			handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
			answers <- answer
		}
		for range 4 {
			go ask()
		}
		synctest.Wait()
		if got := <-answers; len(answers) > 0 || got.Code != http.StatusTooManyRequests || got.Header().Get("Retry-After") == "" {
			t.Errorf("%d were answered, the first with %d %v", 1+len(answers), got.Code, got.Header())
		}
		close(finish)
		synctest.Wait()
		ask()
		for range 4 {
			if got := <-answers; got.Code != http.StatusOK {
				t.Errorf("with room, got %d", got.Code)
			}
		}
	})
}
