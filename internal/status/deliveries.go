package status

import (
	"time"

	"hpcanary/internal/lib/plaintext"
)

// Delivery is how a push or a receiver of alerts is doing.
type Delivery struct {
	Name string `json:"name"`
	// Error is that of the last attempt, if it failed.
	Error   string    `json:"error,omitempty"`
	Last    time.Time `json:"last_delivered,omitzero"`
	Waiting int       `json:"waiting"`
	Dropped int       `json:"dropped"`
	// IsReceiver is false for a push.
	IsReceiver bool `json:"-"`
}

// Alerting is the name of a Delivery that is shown only while the code that looks for alerts keeps crashing, or is stuck.
const Alerting = "alerts"

// CannotAlert reports whether an incident would go without an alert: because none would be made, or because every receiver fails.
func (v View) CannotAlert() bool {
	receivers, failing := 0, 0
	for _, delivery := range v.Deliveries {
		if delivery.Name == Alerting {
			return true
		}
		if delivery.IsReceiver {
			receivers++
		}
		if delivery.IsReceiver && delivery.Error != "" {
			failing++
		}
	}
	return receivers > 0 && failing == receivers
}

// IsAlertingBroken reports whether no alert would be made. It takes no View.
func (s *Status) IsAlertingBroken() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, isShown := s.deliveries[Alerting]
	return isShown
}

// NoteAttempt notes an attempt's outcome in the delivery. It logs only the first failure, and the first success after it.
func (s *Status) NoteAttempt(delivery *Delivery, err error) {
	wasFailing := delivery.Error != ""
	if err != nil {
		delivery.Error = plaintext.Line(err.Error(), 400)
		if !wasFailing {
			s.log.Warn("cannot deliver, and will go on trying", "to", delivery.Name, "error", delivery.Error)
		}
		return
	}
	delivery.Error = ""
	delivery.Last = time.Now().Truncate(time.Millisecond).UTC()
	if wasFailing {
		s.log.Info("delivering again", "to", delivery.Name)
	}
}

// ShowDelivery puts the delivery into views, in the place of any of its name.
func (s *Status) ShowDelivery(delivery Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deliveries[delivery.Name] = delivery
}

// HideDelivery takes a delivery out of views.
func (s *Status) HideDelivery(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.deliveries, name)
}
