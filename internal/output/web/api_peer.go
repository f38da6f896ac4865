package web

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"hpcanary/internal/engine/peer"
)

// peerFeed makes no view, since a peer asks all the time. It passes over a parameter that it does not know, which a later version may send.
func (s *Server) peerFeed(w http.ResponseWriter, r *http.Request) {
	asked := r.URL.Query()
	millis, _ := strconv.ParseInt(asked.Get("wait"), 10, 32) // without it, the answer comes at once
	feed, err := s.source.Peers.Serve(r.Context(), peer.Request{
		Cursor:     asked.Get("cursor"),
		Mark:       asked.Get("mark"),
		AlertsMark: asked.Get("alerts_mark"),
		Wait:       time.Duration(millis) * time.Millisecond,
	})
	var body bytes.Buffer
	if err == nil {
		err = json.NewEncoder(&body).Encode(feed)
	}
	send(w, r, statusCodeOf(err), "application/json", &body)
}

func (s *Server) peerAlerts(w http.ResponseWriter, r *http.Request) {
	send(w, r, http.StatusOK, "application/json", bytes.NewBuffer(s.source.Peers.Alerts()))
}
