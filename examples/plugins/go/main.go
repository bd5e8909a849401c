// Command greeter is a stage plugin built on PipeCD's Go SDK. It knows nothing of Penstock.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	sdk "github.com/pipe-cd/piped-plugin-sdk-go"
	"github.com/pipe-cd/piped-plugin-sdk-go/unit"
)

func main() {
	plugin, err := sdk.NewPlugin("0.1.0", sdk.WithStagePlugin(greeter{}))
	if err == nil {
		err = plugin.Run()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// options is the `with` of a GREET stage.
type options struct {
	Message string        `json:"message"`
	Hold    unit.Duration `json:"hold"`
	File    string        `json:"file"`
}

func parseOptions(with []byte) (options, error) {
	var parsed options
	if err := json.Unmarshal(with, &parsed); err != nil {
		return parsed, fmt.Errorf("bad options of GREET: %w", err)
	}
	if parsed.Message == "" {
		return parsed, errors.New("GREET needs the option message")
	}
	return parsed, nil
}

type greeter struct{}

func (greeter) FetchDefinedStages() []string {
	return []string{"GREET"}
}

// BuildPipelineSyncStages checks the options, so that a mistake shows before any stage has run.
func (greeter) BuildPipelineSyncStages(_ context.Context, _ sdk.ConfigNone, input *sdk.BuildPipelineSyncStagesInput) (*sdk.BuildPipelineSyncStagesResponse, error) {
	var plan sdk.BuildPipelineSyncStagesResponse
	for _, stage := range input.Request.Stages {
		if _, err := parseOptions(stage.Config); err != nil {
			return nil, err
		}
		plan.Stages = append(plan.Stages, sdk.PipelineStage{Index: stage.Index, Name: stage.Name})
	}
	return &plan, nil
}

func (greeter) ExecuteStage(ctx context.Context, _ sdk.ConfigNone, _ sdk.DeployTargetsNone, input *sdk.ExecuteStageInput[struct{}]) (*sdk.ExecuteStageResponse, error) {
	stageLog, err := input.Client.StageLogPersister()
	if err != nil {
		return nil, err
	}
	if err := greet(ctx, input.Client, stageLog, input.Request.StageConfig); err != nil {
		stageLog.Error(err.Error())
		return &sdk.ExecuteStageResponse{Status: sdk.StageStatusFailure}, nil
	}
	return &sdk.ExecuteStageResponse{Status: sdk.StageStatusSuccess}, nil
}

func greet(ctx context.Context, host *sdk.Client, stageLog sdk.StageLogPersister, with []byte) error {
	opts, err := parseOptions(with)
	if err != nil {
		return err
	}

	// Stage metadata lasts across the attempts at this stage.
	stored, _, err := host.GetStageMetadata(ctx, "attempts")
	if err != nil {
		return err
	}
	attempts, _ := strconv.Atoi(stored) // Nothing stored counts as 0.
	if err := host.PutStageMetadata(ctx, "attempts", strconv.Itoa(attempts+1)); err != nil {
		return err
	}
	stageLog.Infof("Attempt %d", attempts+1)

	// Plugin metadata lasts for the deployment, and a shared object for the application's life.
	if earlier, found, err := host.GetDeploymentPluginMetadata(ctx, "greeting"); err != nil {
		return err
	} else if found {
		stageLog.Infof("Earlier in this deployment: %s", earlier)
	}
	if last, found, err := host.GetApplicationSharedObject(ctx, "greeting"); err != nil {
		return err
	} else if found {
		stageLog.Infof("Last greeting: %s", last)
	}

	select {
	case <-time.After(opts.Hold.Duration()):
	case <-ctx.Done():
		return ctx.Err()
	}

	if opts.File != "" {
		if err := os.WriteFile(opts.File, []byte(opts.Message+"\n"), 0o644); err != nil {
			return err
		}
	}
	stageLog.Success(opts.Message)
	return errors.Join(
		host.PutDeploymentPluginMetadata(ctx, "greeting", opts.Message),
		host.PutApplicationSharedObject(ctx, "greeting", []byte(opts.Message)),
	)
}
