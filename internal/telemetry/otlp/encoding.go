package otlp

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"mime"

	"github.com/tidwall/gjson"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// The generated types of OTLP's request and replies share a package with its gRPC service, so none is used here.

const protobufType, jsonType = "application/x-protobuf", "application/json"

// encode returns the body of a request, and its content type. TracesData has the wire form of
// ExportTraceServiceRequest. For JSON it changes the spans.
func encode(spans []*tracepb.ResourceSpans, asJSON bool) ([]byte, string, error) {
	request := &tracepb.TracesData{ResourceSpans: spans}
	if !asJSON {
		body, err := proto.Marshal(request)
		return body, protobufType, err
	}
	for _, resource := range spans {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				printAsHex(&span.TraceId, &span.SpanId, &span.ParentSpanId)
				for _, link := range span.Links {
					printAsHex(&link.TraceId, &link.SpanId)
				}
			}
		}
	}
	body, err := protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(request)
	return body, jsonType, err
}

// printAsHex is needed because OTLP's JSON has ids in hex, and protojson prints all bytes in base64.
// It replaces each id with the bytes whose base64 is that hex.
func printAsHex(ids ...*[]byte) {
	for _, id := range ids {
		*id, _ = base64.StdEncoding.DecodeString(hex.EncodeToString(*id)) // 16 or 32 hex digits are always valid base64
	}
}

// rejection reads a successful reply, an ExportTraceServiceResponse. It is empty unless the collector dropped spans or warns.
func rejection(contentType string, body []byte) string {
	var count uint64
	var message string
	switch mediaType(contentType) {
	case protobufType:
		partial, _ := protowire.ConsumeBytes(field(body, 1))
		count, _ = protowire.ConsumeVarint(field(partial, 1))
		message, _ = protowire.ConsumeString(field(partial, 2))
	case jsonType:
		partial := gjson.GetBytes(body, "partialSuccess")
		count, message = partial.Get("rejectedSpans").Uint(), partial.Get("errorMessage").String()
	}
	if count == 0 && message == "" {
		return ""
	}
	return fmt.Sprintf("rejected %d spans: %s", count, message)
}

// reason reads a failed reply, which is a google.rpc.Status from a collector, and any text from a proxy.
func reason(contentType string, body []byte) string {
	if mediaType(contentType) == protobufType {
		body, _ = protowire.ConsumeBytes(field(body, 2))
	}
	return string(body)
}

func mediaType(contentType string) string {
	name, _, _ := mime.ParseMediaType(contentType) // a bad one is neither of OTLP's
	return name
}

// field returns the encoded value of a protobuf message's field, or nil.
func field(message []byte, wanted protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == wanted {
			return message[protowire.SizeTag(number):size]
		}
		message = message[size:]
	}
}
