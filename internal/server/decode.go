package server

import (
	"bytes"
	"context"
	"errors"
	"io"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	maxValues   = 1_000_000 // fields, list items and parts in a request
	valueWeight = 128       // about what each takes once it is decoded, besides its text
)

// countingCodec counts a request's values before it decodes them, since two bytes of a body can stand for a whole struct.
type countingCodec struct {
	connect.Codec
	count  func(*tally, []byte, protoreflect.MessageDescriptor) error
	decode func([]byte, proto.Message) error
}

func codecs() []connect.Codec {
	json := &connectproto.JSONCodec{MarshalOptions: protojson.MarshalOptions{EmitDefaultValues: true}}
	return []connect.Codec{
		countingCodec{connectproto.NewBinaryCodec(), (*tally).binary, proto.Unmarshal},
		// It refuses a misspelt field, which must not pass for an absent one: it may be a condition.
		countingCodec{json, (*tally).json, protojson.Unmarshal},
	}
}

// MarshalWrite marks a response as complete. That field has the highest number, so it comes last.
func (c countingCodec) MarshalWrite(ctx context.Context, dst io.Writer, response any) error {
	message := response.(proto.Message).ProtoReflect()
	if field := message.Descriptor().Fields().ByName("complete"); field != nil {
		message.Set(field, protoreflect.ValueOfBool(true))
	}
	return c.Codec.MarshalWrite(ctx, dst, response)
}

func (c countingCodec) UnmarshalRead(ctx context.Context, src io.Reader, into any) error {
	buffer, buffered := src.(*bytes.Buffer) // Connect has read the whole message, and a copy would double it
	if !buffered {
		buffer = new(bytes.Buffer)
		if _, err := buffer.ReadFrom(src); err != nil {
			return err
		}
	}
	message, data := into.(proto.Message), buffer.Bytes()
	var t tally
	if err := c.count(&t, data, message.ProtoReflect().Descriptor()); err != nil {
		return err
	}
	if err := shareOf(ctx).take(t.values * valueWeight); err != nil {
		return err
	}
	return c.decode(data, message)
}

// tally counts the values in a request, and stops at a limit.
type tally struct {
	values int
	items  int // of the request's own list; no request has two
	depth  int
}

func (t *tally) add(item bool) error {
	if item {
		t.items++
	}
	switch t.values++; {
	case t.items > maxItems:
		return invalid("the request has too many transactions or checks; the limit is %d", maxItems)
	case t.values > maxValues:
		return invalid("the request has too many fields, list items and parts; the limit is %d", maxValues)
	}
	return nil
}

func (t *tally) binary(data []byte, of protoreflect.MessageDescriptor) error {
	fields := of.Fields()
	for len(data) > 0 {
		number, wire, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		field := fields.ByNumber(number)
		err := t.add(t.depth == 0 && field != nil && field.IsList())
		if err == nil && field != nil && field.Message() != nil && !field.IsMap() && wire == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tag:])
			t.depth++
			err = t.binary(inner, field.Message())
			t.depth--
		}
		if err != nil {
			return err
		}
		data = data[size:]
	}
	return nil
}

func (t *tally) json(data []byte, _ protoreflect.MessageDescriptor) error {
	d := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)) // decoding refuses them
	for {
		depth := d.StackDepth()
		within, before := d.StackIndex(depth)
		token, err := d.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		isName := within == '{' && before%2 == 0
		if err == nil && !isName && token.Kind() != ']' {
			err = t.add(depth == 2 && within == '[')
		}
		if err != nil {
			return err
		}
	}
}
