package server

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/custody/custody/proto/custody/v1"
)

// plainErrors holds back a Connect error, to add its Error detail as plain JSON. A client then needs no protobuf library.
type plainErrors struct {
	http.ResponseWriter
	status int // of the error, if there is one
	body   bytes.Buffer
}

func (w *plainErrors) WriteHeader(status int) {
	if status >= http.StatusBadRequest && w.Header().Get("Content-Type") == "application/json" {
		w.status = status
		return
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *plainErrors) Write(p []byte) (int, error) {
	if w.status != 0 {
		return w.body.Write(p)
	}
	return w.ResponseWriter.Write(p)
}

// Flush makes it an http.Flusher, which gRPC needs.
func (w *plainErrors) Flush() {
	if w.status == 0 {
		_ = http.NewResponseController(w.ResponseWriter).Flush() // a later write meets the same error
	}
}

// Unwrap lets an http.ResponseController reach the connection.
func (w *plainErrors) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// finish sends the error, if there is one.
func (w *plainErrors) finish() {
	if w.status == 0 {
		return
	}
	body := withPlainError(w.body.Bytes())
	w.Header().Del("Content-Length")
	w.ResponseWriter.WriteHeader(w.status)
	_, _ = w.ResponseWriter.Write(body) // the caller has gone
}

// withPlainError adds the members error and complete. Without a detail, Custody has stated nothing, and it adds nothing.
func withPlainError(body []byte) []byte {
	var wire struct{ Details []struct{ Value string } }
	if json.Unmarshal(body, &wire) != nil || len(wire.Details) == 0 {
		return body
	}
	detail := new(pb.Error)
	data, err := base64.RawStdEncoding.DecodeString(wire.Details[0].Value)
	if err != nil || proto.Unmarshal(data, detail) != nil {
		return body
	}
	plain, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(detail)
	if err != nil {
		return body
	}
	return bytes.Join([][]byte{bytes.TrimSuffix(bytes.TrimSpace(body), []byte("}")), []byte(`,"error":`), plain, []byte(`,"complete":true}`)}, nil)
}
