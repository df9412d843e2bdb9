// Package api has the messages and the stubs of RocketMQ's gRPC API, generated from messaging.proto.
//
// After a change to that file, run `go generate` here. It needs protoc, with its standard includes, and these on PATH:
//
//	go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
//	go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
package api

//go:generate protoc --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative messaging.proto
