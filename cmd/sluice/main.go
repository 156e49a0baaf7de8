// Command sluice is the operator: it holds queued jobs until there is quota for them.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/metrics"
)

func main() {
	err := run()
	klog.Flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", err)
		os.Exit(1)
	}
}

func run() error {
	logging := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logging)
	settings, err := config.Load(os.Args[1:], logging, built())
	if err != nil {
		return err
	}
	build := metrics.ReadBuild()
	switch {
	case settings.Help:
		fmt.Print("Usage: sluice [flags]\n\n", config.Usage(logging))
		return nil
	case settings.Version:
		fmt.Println("sluice", build.Version)
		return nil
	case settings.CheckConfig:
		return settings.Print(os.Stdout)
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	logger := klog.FromContext(ctx)
	logger.Info("Starting", "version", build.Version, "frameworks", settings.Integrations.Frameworks)
	for _, notice := range settings.Notices {
		klog.Warning(notice)
	}
	// Whatever a signal interrupts fails, which is no fault.
	if err := operate(ctx, settings, build); err != nil && ctx.Err() == nil {
		return err
	}
	logger.Info("Stopped")
	return nil
}
