package lambdahost

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Event is one asynchronous invoke.
type Event struct {
	Function string
	Payload  []byte
}

// Fate is what becomes of an event. The zero value accepts it and loses it.
type Fate struct {
	// Refused answers the sender with a 500, whether or not the event is delivered.
	Refused bool
	// Deliveries holds the delay of each delivery.
	Deliveries []time.Duration
}

// Deliver accepts an event, and delivers it once for each delay.
func Deliver(delays ...time.Duration) Fate { return Fate{Deliveries: delays} }

// Intercept has decide choose the fate of each event from now on. It runs
// concurrently. Nil restores one prompt delivery.
func (h *Host) Intercept(decide func(Event) Fate) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = decide
}

// Send invokes a function without waiting, as the SDK's Event type does.
func (h *Host) Send(event Event) error {
	h.mu.Lock()
	_, known := h.functions[event.Function]
	decide := h.intercept
	h.mu.Unlock()
	if !known {
		return fmt.Errorf("%w: %s", errNoFunction, event.Function)
	}
	fate := Deliver(0)
	if decide != nil {
		fate = decide(event)
	}
	for _, delay := range fate.Deliveries {
		go func() {
			select {
			case <-time.After(delay):
				_, _ = h.Invoke(event.Function, event.Payload) // Its record holds the outcome.
			case <-h.closed.Done():
			}
		}()
	}
	if fate.Refused {
		return errors.New("the invoke was refused")
	}
	return nil
}

// Schedule sends a function an empty event now and at each interval, until Close.
func (h *Host) Schedule(function string, every time.Duration) {
	go func() {
		for ticks := time.Tick(every); h.closed.Err() == nil; {
			_ = h.Send(Event{Function: function, Payload: []byte("{}")}) // The next tick is the retry.
			select {
			case <-ticks:
			case <-h.closed.Done():
			}
		}
	}()
}

// invokeAPI is the service's Invoke operation.
func (h *Host) invokeAPI() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /2015-03-31/functions/{name}/invocations", func(w http.ResponseWriter, r *http.Request) {
		payload, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		status, reply := http.StatusOK, []byte(nil)
		if r.Header.Get("X-Amz-Invocation-Type") == "Event" {
			status, err = http.StatusAccepted, h.Send(Event{Function: r.PathValue("name"), Payload: payload})
		} else {
			reply, err = h.Invoke(r.PathValue("name"), payload)
		}
		if failure, ran := errors.AsType[*FunctionError](err); ran {
			w.Header().Set("X-Amz-Function-Error", "Unhandled")
			reply = failure.Payload
		} else if err != nil {
			kind := "ServiceException"
			if status = http.StatusInternalServerError; errors.Is(err, errNoFunction) {
				status, kind = http.StatusNotFound, "ResourceNotFoundException"
			}
			w.Header().Set("X-Amzn-Errortype", kind)
			reply = fmt.Appendf(nil, `{"message":%q}`, err)
		}
		w.WriteHeader(status)
		_, _ = w.Write(reply)
	})
	return mux
}
