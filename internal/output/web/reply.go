package web

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"

	"hpcanary/internal/output"
	"hpcanary/internal/status"
)

// bodyWriter writes the body of one reply. If it fails with a refusal, that sets the reply's status code.
type bodyWriter func(out io.Writer, request *http.Request, view status.View) error

// refusal is an error that has its own status code. Any other error is the server's fault.
type refusal struct {
	code int
	error
}

func refuse(code int, why error) error { return refusal{code: code, error: why} }

func statusCodeOf(err error) int {
	if err == nil {
		return http.StatusOK
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.code
	}
	return http.StatusInternalServerError
}

// page makes a handler that answers in HTML, even when it fails.
func (s *Server) page(write bodyWriter) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.source.AwaitImport(r.Context())
		view := s.source.View()
		var body bytes.Buffer
		err := write(&body, r, view)
		if err != nil {
			depth := strings.Count(r.URL.EscapedPath(), "/") - 1
			root := "./" + strings.Repeat("../", depth)
			body.Reset()
			_ = writeProblemPage(&body, view, root, err) // the status code says it too
		}
		send(w, r, statusCodeOf(err), "text/html", &body)
	}
}

type errorDocument struct {
	Error string `json:"error"`
}

// api makes a handler that answers in JSON, even when it fails.
func (s *Server) api(write bodyWriter) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		err := write(&body, r, s.source.View())
		if err != nil {
			body.Reset()
			_ = output.WriteJSON(&body, errorDocument{Error: err.Error()}) // the status code says it too
		}
		send(w, r, statusCodeOf(err), "application/json", &body)
	}
}

// sendPublic sends an empty body if there is an error, since its text is not for the public.
func sendPublic(w http.ResponseWriter, r *http.Request, contentType string, body *bytes.Buffer, err error) {
	if err != nil {
		body.Reset()
	}
	send(w, r, statusCodeOf(err), contentType, body)
}

// send compresses the body if the visitor allows that.
func send(w http.ResponseWriter, r *http.Request, code int, contentType string, body *bytes.Buffer) {
	w.Header().Set("Content-Type", contentType+"; charset=utf-8")
	w.Header().Set("Vary", "Accept-Encoding")
	out := io.Writer(w)
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		zipper, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
		defer zipper.Close()
		w.Header().Set("Content-Encoding", "gzip")
		out = zipper
	}
	w.WriteHeader(code)
	_, _ = body.WriteTo(out) // a visitor who has gone needs no answer
}
