using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;
using Custody.Wire;

namespace Custody;

/// <summary>
/// A record that this process holds, in memory. Any thread may use it. Its calls take effect in the order in which they are made,
/// awaited or not. Once it has ended, its calls throw the reason.
/// </summary>
[SuppressMessage("Design", "CA1001", Justification = "The semaphore's wait handle is never made.")]
public abstract class Session
{
    private readonly TaskCompletionSource<CustodyException> ended = Waits.Signal<CustodyException>();
    private readonly Lazy<Task> givingUp;
    private readonly Memory memory;
    private readonly Limits limits;
    private Stored stored;
    private long version;

    /// <summary>When the oldest change that is not stored was made, and the oldest that is not even in flight. Zero is never.</summary>
    private long unsavedAt, dirtyAt;
    private int mailHints;
    private ErrorCode givenUpAs;
    private (CustodyException Reason, Task Done)? release;

    /// <summary>Keeps new calls out between the attempts to give the record up.</summary>
    private CustodyException? leaving;

    private protected Session(Holder holder, string kind, Claimed claim, Stored stored)
    {
        (Holder, KindName, Id, Lease, Unique) = (holder, kind, claim.Record.Id, claim.Lease, claim.UniqueFields);
        (this.stored, memory, version, Line) = (stored, new(stored.Parts), claim.Record.Version, new(holder.Callbacks));
        limits = new(this, claim.Record.Parts);
        limits.Check(stored.Migration, Rules);
        limits.Count(stored.Migration);
        givingUp = new(() => Task.Run(HandOverAsync));
    }

    /// <summary>The record's ID.</summary>
    public string Id { get; }

    /// <summary>Names this claim, for <c>custody_assert</c> in the game's own SQL.</summary>
    public string Lease { get; }

    /// <summary>Completes when the session has ended, with the reason: <c>Released</c>, <c>HandedOff</c> or <c>Lost</c>. It never fails.</summary>
    public Task<CustodyException> Ended => ended.Task;

    internal Holder Holder { get; }
    internal string KindName { get; }
    internal UniqueFields Unique { get; set; }
    internal Line Line { get; }

    /// <summary>Whoever writes has it until the outcome is known, so that one write is in flight.</summary>
    internal SemaphoreSlim Slot { get; } = new(1);

    internal Basis Basis => new() { Lease = Lease, Version = Interlocked.Read(ref version) };
    internal bool Unsaved => Interlocked.Read(ref unsavedAt) != 0;
    internal Memory Memory => Ended.IsCompleted ? throw Reason(Ended.Result) : memory;

    private protected abstract Func<Task>? OnWanted { get; }
    private protected abstract Func<Task>? OnMail { get; }
    private Rules? Rules => Holder.Catalog.RulesOf(KindName, stored.Schema);

    /// <summary>Completes once every earlier update is durable. Cancellation ends only the wait, with <see cref="ErrorCode.OutcomeUnknown"/>.</summary>
    public Task SaveAsync(CancellationToken cancel = default)
    {
        Scope.CheckOutside(nameof(SaveAsync));
        cancel.ThrowIfCancellationRequested();
        var turn = Line.Passed();
        return Task.Run(() => Waits.OutcomeAsync(WriteInTurnAsync(turn, null), Holder.Options.Patience, cancel), CancellationToken.None);
    }

    /// <summary>
    /// Saves every earlier update and releases, in one commit. It may be called again. After <see cref="ErrorCode.OutcomeUnknown"/>
    /// it goes on: await <see cref="Ended"/>.
    /// </summary>
    public Task ReleaseAsync(CancellationToken cancel = default)
    {
        Scope.CheckOutside(nameof(ReleaseAsync));
        cancel.ThrowIfCancellationRequested();
        var done = Release(ErrorCode.Released);
        return Task.Run(() => Waits.OutcomeAsync(done, Holder.Options.Patience, cancel), CancellationToken.None);
    }

    /// <summary>Throws unless the session accepts new calls. The caller has the lock.</summary>
    internal void CheckOpen()
    {
        _ = Memory;
        if ((release?.Reason ?? leaving) is { } why) throw Reason(why);
    }

    /// <summary>Returns the write that stores these parts, or null if it would change nothing. The caller has the slot.</summary>
    internal Write? WriteOf(Parts next, bool always) => always || Unsaved || Stored.Changes(memory.All, next).Count > 0 ? stored.WriteOf(Basis, next) : null;

    /// <summary>Publishes what a transaction has committed.</summary>
    internal void Committed(Parts next, long newVersion, bool ends)
    {
        lock (Line)
        {
            limits.Count(Stored.Changes(memory.All, next));
            (memory.All, dirtyAt) = (next, 0);
            Saved(next, newVersion);
        }
        if (ends) End(Error(ErrorCode.Released, "a transaction released or deleted it"));
    }

    /// <summary>Ends the session if the failure of a write shows that its memory must never be saved.</summary>
    internal void Refused(CustodyException error, bool alone)
    {
        var named = error.Kind == KindName && error.Id == Id;
        var hopeless = alone && named && error.Code is ErrorCode.Exists or ErrorCode.Invalid or ErrorCode.Schema; // every later save would be refused too
        if (hopeless || error.Code == ErrorCode.OutcomeUnknown || ((alone || named) && error.Code is ErrorCode.Lost or ErrorCode.Conflict))
        {
            Lose($"its last write was refused, or has no known outcome ({error.Message})", error);
        }
    }

    /// <summary>Refuses updates of these fields from here on, and reports whether those that it had accepted are out of the way.</summary>
    internal Task<bool> AdoptAsync(UniqueFields unique)
    {
        lock (Line) Unique = unique;
        return FlushAsync();
    }

    /// <summary>Saves, unless a write is in flight.</summary>
    internal Task AutosaveAsync() => SaveQuietlyAsync(0);

    /// <summary>Saves after the write in flight, and reports whether nothing is left to save.</summary>
    internal Task<bool> FlushAsync() => SaveQuietlyAsync(Timeout.Infinite);

    /// <summary>Lets the game have its say, and releases. The task never fails.</summary>
    internal Task GiveUpAsync(ErrorCode code)
    {
        if (!givingUp.IsValueCreated) givenUpAs = code;
        return givingUp.Value;
    }

    /// <summary>Hints that arrive during a call of OnMail lead to one more call.</summary>
    internal void AnnounceMail()
    {
        if (OnMail is not { } callback || Interlocked.Increment(ref mailHints) > 1) return;
        _ = Task.Run(async () =>
        {
            for (var hints = 1; hints > 0; hints = Interlocked.Add(ref mailHints, -hints))
            {
                if (!await Waits.EndsAsync(Notify(callback), Holder.Options.Patience)) Holder.Callbacks.Report(Error(ErrorCode.Timeout, "OnMail has not ended in time"));
            }
        });
    }

    /// <summary>Ends a session that can no longer write, and gives up whatever is left of its claim.</summary>
    internal void Lose(string why, Exception? cause = null)
    {
        CustodyException reason;
        lock (Line)
        {
            reason = Error(ErrorCode.Lost, Unsaved ? $"{why}; changes may be unsaved" : why, cause);
            if (!End(reason)) return;
        }
        if (Unsaved) Holder.Callbacks.Report(reason);
        _ = Holder.SurrenderAsync(Lease);
    }

    /// <summary>Waits for the write in flight, which may be the session's own release.</summary>
    internal async Task LoseAfterWriteAsync()
    {
        await Slot.WaitAsync();
        Lose("someone else has taken the record, or the database has gone back in time");
        Slot.Release();
    }

    /// <summary>Changes the parts at once, unless an earlier call has the session.</summary>
    private protected bool TryChange(Func<Memory, Changes> change)
    {
        Scope.CheckOutside("An update");
        lock (Line)
        {
            CheckOpen();
            if (!Line.Empty) return false;
            Apply(change);
            return true;
        }
    }

    private protected Task ChangeAsync(Func<Memory, Changes> change, CancellationToken cancel)
    {
        cancel.ThrowIfCancellationRequested();
        Scope.CheckOutside("An update"); // before the lock, which two nested updates could take in either order
        lock (Line)
        {
            if (TryChange(change)) return Task.CompletedTask;
            var applied = Waits.Signal<bool>();
            var place = Line.Queue(() =>
            {
                try
                {
                    cancel.ThrowIfCancellationRequested();
                    Apply(change);
                    applied.SetResult(true);
                }
                catch (Exception error)
                {
                    applied.SetException(error);
                }
            });
            return Task.Run(() => AwaitChangeAsync(place, applied.Task, cancel), CancellationToken.None);
        }
    }

    /// <summary>An exception gathers a stack trace when it is thrown, so each caller gets its own.</summary>
    private static CustodyException Reason(CustodyException why) => new(why.Code, why.Message, why.InnerException) { Kind = why.Kind, Id = why.Id };

    private async Task AwaitChangeAsync(Line.Place place, Task applied, CancellationToken cancel)
    {
        await Waits.EndsAsync(applied, Holder.Options.Patience, cancel);
        place.Leave();
        try
        {
            if (!applied.IsCompleted)
            {
                cancel.ThrowIfCancellationRequested();
                throw Error(ErrorCode.Busy, "an update was dropped: a transaction had the session, or the game's thread stood still, for too long");
            }
            await applied;
        }
        catch (CustodyException error)
        {
            Holder.Callbacks.Report(error); // few games look at an update's task
            throw;
        }
    }

    /// <summary>The caller has the lock.</summary>
    private void Apply(Func<Memory, Changes> change)
    {
        var (before, now) = (Memory, Stopwatch.GetTimestamp());
        if (unsavedAt != 0 && now - unsavedAt > Holder.Options.MaxUnsaved.TotalSeconds * Stopwatch.Frequency)
        {
            throw Error(ErrorCode.Unavailable, "its changes have gone unsaved for too long");
        }
        Changes changes;
        (Scope.Updating, Scope.Nested) = (true, null);
        try
        {
            changes = change(before);
        }
        finally
        {
            Scope.Updating = false;
        }
        if (Scope.Nested is { } nested) throw nested;
        if (changes.Count == 0) return;
        foreach (var (name, _) in changes)
        {
            if (Unique.All || Unique.Names.Contains(name)) throw Error(ErrorCode.Invalid, $"{name} is under a unique index, so only a transaction can change it");
        }
        limits.Check(changes, Rules);
        limits.Count(changes);
        memory.Change(changes);
        if (dirtyAt == 0) dirtyAt = now;
        if (unsavedAt == 0) Interlocked.Exchange(ref unsavedAt, now);
    }

    private Task Release(ErrorCode code)
    {
        lock (Line)
        {
            // From here no new call is accepted, so none can slip in behind the last save.
            if (release is { } begun) return begun.Done;
            var (reason, turn) = (Ending(code), Line.Passed());
            release = (reason, Task.Run(async () =>
            {
                try
                {
                    await WriteInTurnAsync(turn, reason);
                }
                catch when (!Ended.IsCompleted)
                {
                    lock (Line) release = null;
                    throw;
                }
            }));
            return release.Value.Done;
        }
    }

    private async Task HandOverAsync()
    {
        var grace = Task.Delay(Holder.Options.Grace);
        if (OnWanted is { } callback) await Task.WhenAny(Notify(callback), grace);
        lock (Line) leaving = Ending(givenUpAs);
        for (var attempts = 0; !Ended.IsCompleted; attempts++)
        {
            var done = Release(givenUpAs);
            if (await Task.WhenAny(done, grace) != done) Line.Interrupt(); // a function that hangs must not keep the record here
            await Task.WhenAny(done);
            if (Ended.IsCompleted) return;
            if (attempts == 0) Holder.Callbacks.Report(done.Exception!.InnerException!);
            if (done.Exception!.InnerException is CustodyException { Code: ErrorCode.Busy }) await FlushAsync(); // custody_assert holds up a release, but not a save
            await Task.Delay(1000);
        }
    }

    private async Task<bool> SaveQuietlyAsync(int waitMs)
    {
        if (!await Slot.WaitAsync(waitMs)) return false;
        try
        {
            await WriteAsync(null);
            return true;
        }
        catch (Exception error)
        {
            if (!Ended.IsCompleted) Holder.Callbacks.Report(error);
            return Ended.IsCompleted;
        }
    }

    private async Task WriteInTurnAsync(Task turn, CustodyException? releasing)
    {
        await turn;
        await Slot.WaitAsync();
        await WriteAsync(releasing);
    }

    /// <summary>Saves, and releases if it is given a reason. The caller has taken the slot, and this gives it back.</summary>
    private async Task WriteAsync(CustodyException? releasing)
    {
        var since = 0L;
        try
        {
            Parts next;
            lock (Line)
            {
                if (Ended.IsCompleted && Ended.Result.Code != ErrorCode.Lost) return; // its release saved everything
                (next, since, dirtyAt) = (Memory.All, dirtyAt, 0);
            }
            if (since == 0 && releasing is null) return;
            var transaction = new Transaction { Writes = { stored.WriteOf(Basis, next) } };
            (transaction.Writes[0].Release, transaction.Writes[0].Accepted) = (releasing is not null, true);
            var outcome = await (releasing is null ? Holder.Committer.SettleAsync(transaction, TimeSpan.MaxValue) : Holder.Committer.CommitAsync(transaction));
            lock (Line) Saved(next, outcome.Writes[0].Version);
            if (releasing is not null) End(releasing);
        }
        catch (Exception failure)
        {
            lock (Line) dirtyAt = since == 0 ? dirtyAt : since;
            if (failure is not CustodyException error) throw;
            Refused(error, alone: true);
            if (Ended.IsCompleted && error.Code != ErrorCode.OutcomeUnknown) throw Reason(Ended.Result);
            throw;
        }
        finally
        {
            Slot.Release();
        }
    }

    private void Saved(Parts written, long newVersion)
    {
        stored = stored.After(written);
        Interlocked.Exchange(ref version, newVersion);
        Interlocked.Exchange(ref unsavedAt, dirtyAt);
    }

    private Task Notify(Func<Task> callback) => Holder.Callbacks.RunAsync(() => Ended.IsCompleted ? Task.CompletedTask : callback());

    private bool End(CustodyException reason)
    {
        Holder.Forget(this);
        return ended.TrySetResult(reason);
    }

    private CustodyException Ending(ErrorCode code) => Error(code, code == ErrorCode.Released ? "it was released" : "it was handed off");

    private CustodyException Error(ErrorCode code, string why, Exception? cause = null) => CustodyException.About(code, KindName, Id, why, cause);
}
