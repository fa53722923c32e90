using System.Runtime.CompilerServices;
using Custody.Wire;

namespace Custody;

/// <summary>
/// One game process's use of a store. Any thread may use it. A call that is cancelled throws <see cref="OperationCanceledException"/> and has
/// committed nothing, unless its commit had begun, which is <see cref="ErrorCode.OutcomeUnknown"/>.
/// </summary>
public sealed class CustodyClient : IAsyncDisposable
{
    /// <summary>How often each URL must look misdirected, in a row, before connecting gives up.</summary>
    private const int Misdirections = 5;
    private readonly Holder holder;
    private readonly Lazy<Task> closed;

    private CustodyClient(Holder holder) => (this.holder, closed) = (holder, new(() => Task.Run(holder.CloseAsync)));

    /// <summary>Starts this process's lease, its heartbeat and its autosave, which run on the thread pool until the client is closed.</summary>
    public static Task<CustodyClient> ConnectAsync(CustodyOptions options, CancellationToken cancel = default)
    {
        var settings = options.Checked();
        var request = new { name = Json.Name(settings.Name), leaseMs = (int)settings.Lease.TotalMilliseconds };
        return Task.Run(async () =>
        {
            var (link, wrong) = (new Link(settings), 0);
            bool Hopeless(CustodyException error) => (wrong = error.Code == ErrorCode.Configuration ? wrong + 1 : 0) >= Misdirections * settings.Urls.Count;
            try
            {
                var registered = await link.RepeatAsync(() => link.AttemptAsync<Registered>("RegisterHolder", request, Link.AttemptTime, cancel), settings.Patience, cancel, Hopeless);
                return new CustodyClient(new(link, settings, registered));
            }
            catch
            {
                link.Dispose();
                throw;
            }
        }, cancel);
    }

    /// <summary>Returns the kind with this name. It does no I/O.</summary>
    public Kind<T> Kind<T>(string name, KindOptions<T>? options = null) where T : class => new(holder, name, options ?? new());

    /// <summary>
    /// Runs a function, and commits what it staged, with the unsaved updates of the sessions, whole or not at all. The function may run again,
    /// so it must have no other effects. After <see cref="ErrorCode.OutcomeUnknown"/> the sessions are busy until the outcome is known.
    /// </summary>
    public Task<T> TxAsync<T>(IEnumerable<Session> sessions, Func<Tx, Task<T>> function, CancellationToken cancel = default) =>
        new Runner<T>(holder, function, null, cancel).Start(sessions);

    /// <inheritdoc cref="TxAsync{T}(IEnumerable{Session}, Func{Tx, Task{T}}, CancellationToken)"/>
    public Task<T> TxAsync<T>(IEnumerable<Session> sessions, Func<Tx, T> function, CancellationToken cancel = default) =>
        TxAsync<T>(sessions, tx => Task.FromResult(function(tx)), cancel);

    /// <inheritdoc cref="TxAsync{T}(IEnumerable{Session}, Func{Tx, Task{T}}, CancellationToken)"/>
    public Task TxAsync(IEnumerable<Session> sessions, Func<Tx, Task> function, CancellationToken cancel = default) => TxAsync<bool>(sessions, async tx =>
    {
        await function(tx);
        return true;
    }, cancel);

    /// <inheritdoc cref="TxAsync{T}(IEnumerable{Session}, Func{Tx, Task{T}}, CancellationToken)"/>
    public Task TxAsync(IEnumerable<Session> sessions, Action<Tx> function, CancellationToken cancel = default) => TxAsync<bool>(sessions, tx =>
    {
        function(tx);
        return true;
    }, cancel);

    /// <summary>
    /// Runs a transaction that commits at most once for a key, and stores its result. A repeat, from any process, returns that result
    /// and changes nothing. A repeat with another request is <see cref="ErrorCode.KeyReused"/>.
    /// </summary>
    public Task<T> OnceAsync<T>(string key, object? request, IEnumerable<Session> sessions, Func<Tx, Task<T>> function, CancellationToken cancel = default) =>
        new Runner<T>(holder, function, new(Json.Name(key), holder.Serializer.Describe(request)), cancel).Start(sessions);

    /// <inheritdoc cref="OnceAsync{T}(string, object, IEnumerable{Session}, Func{Tx, Task{T}}, CancellationToken)"/>
    public Task<T> OnceAsync<T>(string key, object? request, IEnumerable<Session> sessions, Func<Tx, T> function, CancellationToken cancel = default) =>
        OnceAsync<T>(key, request, sessions, tx => Task.FromResult(function(tx)), cancel);

    /// <summary>Keeps an async function without a result, which would commit before it had ended, from compiling.</summary>
    [Obsolete("The function of OnceAsync must return a result, such as true.", error: true)]
    public Task OnceAsync(string key, object? request, IEnumerable<Session> sessions, Func<Tx, Task> function, CancellationToken cancel = default) =>
        throw CustodyException.Invalid("the function of OnceAsync must return a result");

    /// <summary>Streams the logged commits between two times, oldest first, each as the JSON that <c>custody log --json</c> prints.</summary>
    public async IAsyncEnumerable<string> LogAsync(DateTimeOffset since, DateTimeOffset? until = null, [EnumeratorCancellation] CancellationToken cancel = default)
    {
        object Request(Page last) => new { sinceUs = Micros.Of(since), untilUs = until is { } end ? Micros.Of(end) : 0, after = last.Next };
        await foreach (var page in holder.Link.PagesAsync("ListLog", Request, cancel, Link.History).ConfigureAwait(false))
        {
            foreach (var commit in page.Commits) yield return commit;
        }
    }

    /// <summary>
    /// Lets earlier calls finish, saves and releases every session, and ends the lease.
    /// It throws <see cref="ErrorCode.Lost"/> if a session could not be saved.
    /// </summary>
    public Task CloseAsync()
    {
        Scope.CheckOutside(nameof(CloseAsync));
        return closed.Value;
    }

    /// <summary>Does what <see cref="CloseAsync"/> does, and blocks. Meanwhile it runs callbacks on the calling thread, so a game's main thread may call it.</summary>
    public void Close()
    {
        var closing = CloseAsync();
        holder.Callbacks.ServeUntil(closing);
        closing.GetAwaiter().GetResult();
    }

    /// <inheritdoc cref="CloseAsync"/>
    public ValueTask DisposeAsync() => new(CloseAsync());
}
