package progress

import "context"

// A Listener is told how far a stage of some work has got. A total of 0 is unknown.
type Listener = func(stage string, done, total int)

type key struct{}

// With returns a context whose work reports to a listener.
func With(ctx context.Context, listener Listener) context.Context {
	return context.WithValue(ctx, key{}, listener)
}

// Of returns the function that reports a stage to the context's listener, if it has one.
func Of(ctx context.Context, stage string) func(done, total int) {
	listener, _ := ctx.Value(key{}).(Listener)
	return func(done, total int) {
		if listener != nil {
			listener(stage, done, total)
		}
	}
}

// Or is [Of], unless a request has a function of its own.
func Or(ctx context.Context, own func(done, total int), stage string) func(done, total int) {
	if own != nil {
		return own
	}
	return Of(ctx, stage)
}
