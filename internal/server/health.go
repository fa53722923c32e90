package server

import (
	"context"
	"sync"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/custody/custody/internal/fault"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

const healthCheck = "/grpc.health.v1.Health/Check"

// healthMessages are the two messages of a gRPC health check. Their generated code would link a whole gRPC library.
var healthMessages = sync.OnceValue(func() protoreflect.MessageDescriptors {
	const text = `name: "health.proto" package: "grpc.health.v1" syntax: "proto3"
		message_type { name: "HealthCheckRequest" field { name: "service" number: 1 type: TYPE_STRING } }
		message_type {
			name: "HealthCheckResponse" field { name: "status" number: 1 type: TYPE_ENUM type_name: "ServingStatus" }
			enum_type {
				name: "ServingStatus"
				value { name: "UNKNOWN" number: 0 } value { name: "SERVING" number: 1 } value { name: "NOT_SERVING" number: 2 }
			}
		}`
	var source descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal([]byte(text), &source); err != nil {
		panic(err)
	}
	file, err := protodesc.NewFile(&source, nil)
	if err != nil {
		panic(err)
	}
	return file.Messages()
})

var errDraining = fault.New(fault.Unavailable, "this instance is shutting down")

func (s *Server) ready() error {
	switch {
	case s.service.draining.Err() != nil:
		return errDraining
	case !s.service.core.Healthy():
		return fault.New(fault.Unavailable, "the database is unreachable")
	}
	return nil
}

// healthService answers gRPC health checks as /readyz does.
func (s *Server) healthService() *connect.Server {
	asks, answers := healthMessages().Get(0), healthMessages().Get(1)
	check := func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
		request, reply := dynamicpb.NewMessage(asks), dynamicpb.NewMessage(answers)
		if err := stream.Receive(request); err != nil {
			return err
		}
		if name := request.Get(asks.Fields().ByName("service")).String(); name != "" && name != rpc.CustodyServiceName {
			return connect.NewError(connect.CodeNotFound, "there is no such service")
		}
		field, status := answers.Fields().ByName("status"), protoreflect.Name("SERVING")
		if s.ready() != nil {
			status = "NOT_SERVING"
		}
		reply.Set(field, protoreflect.ValueOfEnum(field.Enum().Values().ByName(status).Number()))
		return stream.Send(reply)
	}
	server := connect.NewServer()
	server.Register(connect.Method{Spec: connect.Spec{StreamType: connect.StreamTypeUnary, Procedure: healthCheck}, Handler: check})
	return server
}
