using Custody.Wire;

namespace Custody;

/// <summary>Takes one transaction from its place in each session's line to its outcome.</summary>
internal sealed class Runner<T>(Holder holder, Func<Tx, Task<T>> function, Once? once, CancellationToken cancel)
{
    private static readonly bool Awaitable = typeof(T).GetMethod(nameof(Task.GetAwaiter), []) is not null;
    private readonly TaskCompletionSource<bool> interrupted = Waits.Signal<bool>();
    private readonly List<Line.Place> places = [];
    private Session[] sessions = [];
    private CustodyException? refusal;
    private Task commit = Task.CompletedTask;
    private bool began;

    public Task<T> Start(IEnumerable<Session> given)
    {
        Scope.CheckOutside("Another transaction");
        cancel.ThrowIfCancellationRequested();
        if (Awaitable) throw CustodyException.Invalid($"a transaction would commit before the {typeof(T).Name} that its function returns had ended; await it in an async lambda");
        sessions = given.Distinct().ToArray();
        if (sessions.Any(session => session?.Holder != holder)) throw CustodyException.Invalid("a transaction takes sessions of its own client, and no null");
        lock (holder.Joining)
        {
            try
            {
                foreach (var session in sessions)
                {
                    lock (session.Line)
                    {
                        session.CheckOpen();
                        places.Add(session.Line.Join(() => interrupted.TrySetResult(true)));
                    }
                }
            }
            catch (CustodyException error)
            {
                refusal = error; // a once-key that has been used still gets its result
            }
        }
        return holder.Start(RunAsync);
    }

    /// <summary>Reports whether a commit failed because something that the function read had changed.</summary>
    private static bool Overtaken(Tx tx, CustodyException error) => error.Constraint == "" && tx.Reads.Any(on =>
        on.Kind == error.Kind && on.Id == error.Id && (on.Version == 0 ? error.Code == ErrorCode.Exists : error.Code == ErrorCode.Conflict));

    private async Task<T> RunAsync()
    {
        using var stop = CancellationTokenSource.CreateLinkedTokenSource(cancel);
        var running = RepeatAsync(stop.Token);
        try
        {
            if (!await Waits.EndsAsync(Task.WhenAny(running, interrupted.Task), holder.Options.Patience) || !running.IsCompleted) stop.Cancel();
            return await running;
        }
        catch (OperationCanceledException) when (stop.IsCancellationRequested)
        {
            cancel.ThrowIfCancellationRequested();
            var when = interrupted.Task.IsCompleted ? "when a session had to be given up" : $"after {holder.Options.Patience}";
            throw new CustodyException(began ? ErrorCode.Timeout : ErrorCode.Busy, $"custody: the transaction had not {(began ? "reached its commit" : "begun")} {when}");
        }
        finally
        {
            // A commit in doubt keeps its sessions until it is settled.
            if (commit.IsCompleted) Leave();
            else _ = commit.ContinueWith(_ => Leave(), TaskScheduler.Default);
        }
    }

    private void Leave() => places.ForEach(place => place.Leave());

    private async Task<T> RepeatAsync(CancellationToken stop)
    {
        if (once is not null && await holder.Link.CallAsync<GotOnce>("GetOnce", once, stop) is { Result: not "" } used) return Replay(used.Result);
        if (refusal is not null) throw refusal;
        await Waits.EndsAsync(Task.WhenAll(places.Select(place => place.Turn)), Timeout.InfiniteTimeSpan, stop);
        for (var runs = 1; ; runs++)
        {
            stop.ThrowIfCancellationRequested();
            began = true;
            var tx = new Tx(holder, sessions, stop);
            try
            {
                return await AttemptAsync(tx, stop);
            }
            catch (CustodyException error) when (Overtaken(tx, error))
            {
                await Task.Delay(Waits.Pause(runs - 1, 100), stop);
            }
        }
    }

    private async Task<T> AttemptAsync(Tx tx, CancellationToken stop)
    {
        T result;
        Transaction plan;
        try
        {
            (result, plan) = await tx.RunAsync(function, once);
        }
        catch when (!stop.IsCancellationRequested && (once is not null || tx.Reads.Count > 0))
        {
            // The function may have failed only because of a stale record, or of another attempt at the same request.
            var checks = new Transaction { Once = once };
            checks.Checks.AddRange(tx.Reads);
            var checking = holder.Committer.SettleAsync(checks, 2 * holder.Options.Patience);
            if (!await Waits.EndsAsync(checking, Timeout.InfiniteTimeSpan, stop)) stop.ThrowIfCancellationRequested();
            if (await checking is { ReplayedResult: not "" } replayed) return Replay(replayed.ReplayedResult);
            throw;
        }
        await TakeSlotsAsync(stop);
        var committing = holder.Start(() => CommitAsync(tx, plan));
        commit = committing;
        await Waits.OutcomeAsync(committing, holder.Options.Patience, cancel);
        return await committing is { ReplayedResult: not "" } first ? Replay(first.ReplayedResult) : result;
    }

    private async Task TakeSlotsAsync(CancellationToken stop)
    {
        var taken = 0;
        try
        {
            stop.ThrowIfCancellationRequested();
            for (; taken < sessions.Length; taken++) await sessions[taken].Slot.WaitAsync(stop);
            foreach (var session in sessions) _ = session.Memory; // it may have ended meanwhile
        }
        catch
        {
            foreach (var session in sessions.Take(taken)) session.Slot.Release();
            throw;
        }
    }

    /// <summary>The caller has taken the sessions' slots, and this gives them back.</summary>
    private async Task<Outcome> CommitAsync(Tx tx, Transaction plan)
    {
        try
        {
            var written = new List<(Tx.Member Member, int At)>();
            foreach (var member in tx.Members)
            {
                if (member.Write() is { } write)
                {
                    written.Add((member, plan.Writes.Count));
                    plan.Writes.Add(write);
                }
                else
                {
                    plan.Checks.Add(member.Session.Basis);
                }
            }
            var empty = plan.Size() == 0 && plan.Mints.Count + plan.Burns.Count == 0;
            var outcome = empty ? new() : await holder.Committer.CommitAsync(plan);
            if (outcome.ReplayedResult != "") return outcome;
            foreach (var (member, at) in written) member.Session.Committed(member.Parts, outcome.Writes[at].Version, member.Ends);
            tx.Committed = true;
            return outcome;
        }
        catch (CustodyException error)
        {
            foreach (var session in sessions) session.Refused(error, alone: false);
            throw;
        }
        finally
        {
            foreach (var session in sessions) session.Slot.Release();
        }
    }

    private T Replay(string stored)
    {
        try
        {
            return holder.Serializer.Read<T>(stored);
        }
        catch (Exception cause)
        {
            throw new CustodyException(ErrorCode.Schema, $"custody: the key \"{once!.Key}\" has been used, and its result is no {typeof(T).Name}: {cause.Message}", cause);
        }
    }
}
