// What the control plane holds, and the calls that are about pipeds, applications and commands.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	rpc "github.com/pipe-cd/pipecd/pkg/app/server/service/pipedservice"
	"github.com/pipe-cd/pipecd/pkg/model"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

type plane struct {
	rpc.UnimplementedPipedServiceServer
	sync.Mutex
	faults      faults
	connections []net.Conn

	applications []*model.Application
	deployments  []*model.Deployment
	commands     []*model.Command
	events       []*model.Event
	// How many members each block of a chain has.
	chains map[string][]int
	// By "DEPLOYMENT/STAGE".
	logs     map[string]*stageLog
	previews []json.RawMessage

	calls   []any
	refused []string
	failed  map[string]int
	// When each call came, admitted or not, in milliseconds and by method.
	tried map[string][]int64
}

func newPlane() *plane {
	return &plane{
		chains: map[string][]int{}, logs: map[string]*stageLog{}, failed: map[string]int{},
		previews: []json.RawMessage{}, calls: []any{}, refused: []string{},
		tried: map[string][]int64{},
	}
}

type record interface {
	proto.Message
	GetId() string
	GetPipedId() string
}

func replace[T record](all []T, one T) []T {
	return append(slices.DeleteFunc(all, func(it T) bool { return it.GetId() == one.GetId() }), one)
}

// Copies of the caller's records, since a reply is encoded after the lock is let go.
func listed[T record](ctx context.Context, all []T, wanted func(T) bool) (own []T) {
	for _, one := range all {
		if one.GetPipedId() == ctx.Value(pipedKey{}) && wanted(one) {
			own = append(own, proto.Clone(one).(T))
		}
	}
	return own
}

// Changes one of the caller's records, which must still obey its field rules afterwards.
func update[T record](ctx context.Context, all []T, id string, change func(T) error) error {
	at := slices.IndexFunc(all, func(it T) bool { return it.GetId() == id })
	if at < 0 {
		return status.Errorf(codes.NotFound, "%s was not found", id)
	}
	if all[at].GetPipedId() != ctx.Value(pipedKey{}) {
		return status.Errorf(codes.PermissionDenied, "%s is another piped's", id)
	}
	changed := proto.Clone(all[at]).(T)
	if err := change(changed); err != nil {
		return err
	}
	if err := any(changed).(interface{ Validate() error }).Validate(); err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	all[at] = changed
	return nil
}

func (p *plane) application(ctx context.Context, id string, change func(*model.Application)) error {
	return update(ctx, p.applications, id, func(it *model.Application) error {
		if it.Deleted {
			return status.Error(codes.InvalidArgument, "the application is deleted")
		}
		change(it)
		return nil
	})
}

func (p *plane) command(command *model.Command) {
	command.Id, command.ProjectId = fmt.Sprint("command-", len(p.commands)), project
	command.CreatedAt, command.UpdatedAt = time.Now().Unix(), time.Now().Unix()
	must(0, command.Validate())
	p.commands = append(p.commands, command)
}

func (p *plane) ReportPipedMeta(context.Context, *rpc.ReportPipedMetaRequest) (*rpc.ReportPipedMetaResponse, error) {
	return &rpc.ReportPipedMetaResponse{Name: "a piped", WebBaseUrl: "https://pipecd.example"}, nil
}

func (p *plane) ReportStat(context.Context, *rpc.ReportStatRequest) (*rpc.ReportStatResponse, error) {
	return &rpc.ReportStatResponse{}, nil
}

func (p *plane) ListApplications(ctx context.Context, _ *rpc.ListApplicationsRequest) (*rpc.ListApplicationsResponse, error) {
	enabled := func(it *model.Application) bool { return !it.Disabled }
	return &rpc.ListApplicationsResponse{Applications: listed(ctx, p.applications, enabled)}, nil
}

func (p *plane) ReportApplicationSyncState(ctx context.Context, r *rpc.ReportApplicationSyncStateRequest) (*rpc.ReportApplicationSyncStateResponse, error) {
	return &rpc.ReportApplicationSyncStateResponse{}, p.application(ctx, r.ApplicationId, func(it *model.Application) { it.SyncState = r.State })
}

func (p *plane) ReportApplicationDeployingStatus(ctx context.Context, r *rpc.ReportApplicationDeployingStatusRequest) (*rpc.ReportApplicationDeployingStatusResponse, error) {
	return &rpc.ReportApplicationDeployingStatusResponse{}, p.application(ctx, r.ApplicationId, func(it *model.Application) { it.Deploying = r.Deploying })
}

func (p *plane) ReportApplicationMostRecentDeployment(ctx context.Context, r *rpc.ReportApplicationMostRecentDeploymentRequest) (*rpc.ReportApplicationMostRecentDeploymentResponse, error) {
	return &rpc.ReportApplicationMostRecentDeploymentResponse{}, p.application(ctx, r.ApplicationId, func(it *model.Application) {
		switch r.Status {
		case model.DeploymentStatus_DEPLOYMENT_SUCCESS:
			it.MostRecentlySuccessfulDeployment = r.Deployment
		case model.DeploymentStatus_DEPLOYMENT_PENDING:
			it.MostRecentlyTriggeredDeployment = r.Deployment
		}
	})
}

func (p *plane) ReportApplicationLiveState(ctx context.Context, r *rpc.ReportApplicationLiveStateRequest) (*rpc.ReportApplicationLiveStateResponse, error) {
	return &rpc.ReportApplicationLiveStateResponse{}, p.application(ctx, r.Snapshot.ApplicationId, func(*model.Application) {})
}

func (p *plane) UpdateApplicationConfigurations(ctx context.Context, r *rpc.UpdateApplicationConfigurationsRequest) (*rpc.UpdateApplicationConfigurationsResponse, error) {
	for _, info := range r.Applications {
		copyInfo := func(it *model.Application) {
			it.Name, it.Labels, it.Description = info.Name, info.Labels, info.Description
		}
		if err := p.application(ctx, info.Id, copyInfo); err != nil {
			return nil, err
		}
	}
	return &rpc.UpdateApplicationConfigurationsResponse{}, nil
}

func (p *plane) ReportUnregisteredApplicationConfigurations(context.Context, *rpc.ReportUnregisteredApplicationConfigurationsRequest) (*rpc.ReportUnregisteredApplicationConfigurationsResponse, error) {
	return &rpc.ReportUnregisteredApplicationConfigurationsResponse{}, nil
}

func (p *plane) GetApplicationSharedObject(context.Context, *rpc.GetApplicationSharedObjectRequest) (*rpc.GetApplicationSharedObjectResponse, error) {
	return nil, status.Error(codes.NotFound, "no such object")
}

func (p *plane) ListUnhandledCommands(ctx context.Context, _ *rpc.ListUnhandledCommandsRequest) (*rpc.ListUnhandledCommandsResponse, error) {
	open := func(it *model.Command) bool { return !it.IsHandled() }
	return &rpc.ListUnhandledCommandsResponse{Commands: listed(ctx, p.commands, open)}, nil
}

func (p *plane) ReportCommandHandled(ctx context.Context, r *rpc.ReportCommandHandledRequest) (*rpc.ReportCommandHandledResponse, error) {
	return &rpc.ReportCommandHandledResponse{}, update(ctx, p.commands, r.CommandId, func(it *model.Command) error {
		it.Status, it.Metadata, it.HandledAt = r.Status, r.Metadata, r.HandledAt
		if len(r.Output) == 0 {
			return nil
		}
		// Not protobuf's JSON: this is how PipeCD reads it.
		var result model.PlanPreviewCommandResult
		if err := json.Unmarshal(r.Output, &result); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		p.previews = append(p.previews, plain(&result))
		return nil
	})
}

func (p *plane) ListEvents(_ context.Context, r *rpc.ListEventsRequest) (*rpc.ListEventsResponse, error) {
	reply := &rpc.ListEventsResponse{}
	for _, event := range p.events {
		if event.CreatedAt >= r.From && (r.Status == rpc.ListEventsRequest_ALL || int(r.Status) == int(event.Status)+1) {
			reply.Events = append(reply.Events, proto.Clone(event).(*model.Event))
		}
	}
	return reply, nil
}

func (p *plane) GetLatestEvent(_ context.Context, r *rpc.GetLatestEventRequest) (*rpc.GetLatestEventResponse, error) {
	for _, event := range slices.Backward(p.events) {
		if event.Name == r.Name && maps.Equal(event.Labels, r.Labels) {
			return &rpc.GetLatestEventResponse{Event: proto.Clone(event).(*model.Event)}, nil
		}
	}
	return nil, status.Error(codes.NotFound, "no such event")
}

func (p *plane) ReportEventStatuses(_ context.Context, r *rpc.ReportEventStatusesRequest) (*rpc.ReportEventStatusesResponse, error) {
	for _, report := range r.Events {
		at := slices.IndexFunc(p.events, func(it *model.Event) bool { return it.Id == report.Id })
		if at < 0 {
			return nil, status.Error(codes.NotFound, "no such event")
		}
		p.events[at].Status, p.events[at].StatusDescription = report.Status, report.StatusDescription
	}
	return &rpc.ReportEventStatusesResponse{}, nil
}
