// A control plane for tests. The service, its messages and their field rules are PipeCD's own, from
// its Go module; what it stores and refuses beyond those follows what release v0.57.0 does.
//
// It prints its gRPC address and the address of the HTTP interface by which a test plays the
// people and the faults, and ends with its standard input.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/pipe-cd/pipecd/pkg/app/server/service/pipedservice"
	"github.com/pipe-cd/pipecd/pkg/model"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const project = "shop"

var started = time.Now()

// What a test has broken.
type faults struct {
	// Connections are cut, and new ones too.
	Down bool
	// The piped that is disabled.
	Disabled string
	// The code that each of these methods fails with.
	Fail map[string]codes.Code
}

type pipedKey struct{}

func main() {
	certificate, key := flag.String("cert", "", "serve TLS"), flag.String("key", "", "its key")
	flag.Parse()
	p := newPlane()
	options := []grpc.ServerOption{grpc.UnaryInterceptor(p.admit)}
	if *certificate != "" {
		options = append(options, grpc.Creds(must(credentials.NewServerTLSFromFile(*certificate, *key))))
	}
	server := grpc.NewServer(options...)
	pipedservice.RegisterPipedServiceServer(server, p)
	agents, people := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	go server.Serve(cuttable{agents, p})
	go http.Serve(people, p)
	fmt.Println(agents.Addr(), people.Addr())
	io.Copy(io.Discard, os.Stdin)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A listener that keeps its port while the control plane is down.
type cuttable struct {
	net.Listener
	plane *plane
}

func (l cuttable) Accept() (net.Conn, error) {
	for {
		connection, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		l.plane.Lock()
		down := l.plane.faults.Down
		l.plane.connections = append(l.plane.connections, connection)
		l.plane.Unlock()
		if !down {
			return connection, nil
		}
		connection.Close()
	}
}

// Every piped's key is "key-of-" and its id. As in PipeCD, a refusal does not say what was wrong.
func (p *plane) admit(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	p.Lock()
	defer p.Unlock()
	headers, _ := metadata.FromIncomingContext(ctx)
	token, isToken := strings.CutPrefix(strings.Join(headers.Get("authorization"), ""), "PIPED-TOKEN ")
	parts := strings.Split(token, ",")
	method := path.Base(info.FullMethod)
	p.tried[method] = append(p.tried[method], time.Since(started).Milliseconds())
	if !isToken || len(parts) != 3 || parts[0] != project || parts[2] != "key-of-"+parts[1] || parts[1] == p.faults.Disabled {
		return nil, status.Error(codes.Unauthenticated, "Unauthenticated")
	}
	if code, fails := p.faults.Fail[method]; fails {
		p.failed[method]++
		return nil, status.Error(code, "the test says no")
	}
	var reply any
	err := request.(interface{ Validate() error }).Validate()
	if err != nil {
		err = status.Error(codes.InvalidArgument, err.Error())
	} else {
		reply, err = handle(context.WithValue(ctx, pipedKey{}, parts[1]), request)
	}
	if err != nil && !strings.HasPrefix(method, "Get") {
		p.refused = append(p.refused, method+": "+err.Error())
	}
	p.calls = append(p.calls, map[string]any{"piped": parts[1], "method": method, "request": plain(request.(proto.Message))})
	return reply, err
}

func plain(message proto.Message) json.RawMessage {
	return must(protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(message))
}

func each[T proto.Message](messages []T) []json.RawMessage {
	all := []json.RawMessage{}
	for _, message := range messages {
		all = append(all, plain(message))
	}
	return all
}

// A POST adds an application, a command or an event, or sets the faults. Every answer is all that
// the control plane holds.
func (p *plane) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.Lock()
	defer p.Unlock()
	body, now := must(io.ReadAll(r.Body)), time.Now().Unix()
	read := func(message proto.Message) { must(0, protojson.Unmarshal(body, message)) }
	switch r.URL.Path {
	case "/application":
		application := &model.Application{}
		read(application)
		application.ProjectId, application.CreatedAt, application.UpdatedAt = project, now, now
		must(0, application.Validate())
		p.applications = replace(p.applications, application)
	case "/command":
		command := &model.Command{}
		read(command)
		p.command(command)
	case "/event":
		event := &model.Event{}
		read(event)
		event.CreatedAt = now
		p.events = append(p.events, event)
	case "/faults":
		p.faults = faults{}
		must(0, json.Unmarshal(body, &p.faults))
		if p.faults.Down {
			for _, connection := range p.connections {
				connection.Close()
			}
			p.connections = nil
		}
	}
	json.NewEncoder(w).Encode(map[string]any{
		"applications": each(p.applications), "deployments": each(p.deployments),
		"commands": each(p.commands), "events": each(p.events), "logs": p.logs,
		"previews": p.previews, "calls": p.calls, "refused": p.refused, "failed": p.failed,
		"tried": p.tried,
	})
}
