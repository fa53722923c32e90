using System.Reflection;

namespace Custody.Tests;

/// <summary>
/// Tests of what only this client can get wrong. Each public method is one, and has its own client and kind on the server that
/// CUSTODY_URL names. No test framework is used, so that the same tests run on .NET and on Mono without a package.
/// </summary>
internal sealed partial class Native(ISerializer serializer, string name)
{
    private static readonly TimeSpan Patience = TimeSpan.FromMinutes(1);
    private readonly List<CustodyClient> clients = [];
    private CustodyClient client = null!;
    private Kind<Hero> heroes = null!;

    public static async Task<int> RunAllAsync(ISerializer serializer)
    {
        var failures = 0;
        foreach (var test in typeof(Native).GetMethods(BindingFlags.Public | BindingFlags.Instance | BindingFlags.DeclaredOnly))
        {
            var native = new Native(serializer, test.Name.ToLowerInvariant());
            var clock = System.Diagnostics.Stopwatch.StartNew();
            var run = Task.Run(() => native.RunAsync(test));
            await Task.WhenAny(run, Task.Delay(Patience));
            Console.WriteLine(run.IsCompletedSuccessfully ? $"ok {test.Name} in {clock.ElapsedMilliseconds} ms" : $"FAIL {test.Name}: {run.Exception?.ToString() ?? "it hangs"}");
            if (!run.IsCompletedSuccessfully) failures++;
        }
        return failures;
    }

    private static void Equal<T>(T want, T got)
    {
        if (!Equals(want, got)) throw new InvalidOperationException($"want {want}, got {got}");
    }

    private static async Task<T> Throws<T>(Func<Task> call) where T : Exception
    {
        try
        {
            await call();
        }
        catch (T error)
        {
            return error;
        }
        throw new InvalidOperationException($"want a {typeof(T).Name}, got none");
    }

    private static async Task Fails(ErrorCode code, Func<Task> call)
    {
        var error = await Throws<CustodyException>(call);
        if (error.Code != code) throw new InvalidOperationException($"want {code}, got {error.Code}", error);
    }

    private static TaskCompletionSource<bool> Signal() => new(TaskCreationOptions.RunContinuationsAsynchronously);

    private async Task RunAsync(MethodInfo test)
    {
        await ConnectAsync();
        await (Task)test.Invoke(this, null)!;
        foreach (var each in clients) await each.CloseAsync();
    }

    /// <summary>Makes a new client the test's own.</summary>
    private async Task ConnectAsync(Action<CustodyOptions>? adjust = null)
    {
        var options = new CustodyOptions
        {
            Urls = [Environment.GetEnvironmentVariable("CUSTODY_URL")!],
            Token = Environment.GetEnvironmentVariable("CUSTODY_TOKEN"),
            Serializer = serializer,
            Grace = Patience,
            Autosave = TimeSpan.FromHours(1),
        };
        adjust?.Invoke(options);
        clients.Add(client = await CustodyClient.ConnectAsync(options));
        heroes = Kind<Hero>();
    }

    private Kind<T> Kind<T>(KindOptions<T>? options = null) where T : class => client.Kind(name, options);

    private Task<Session<Hero>> HoldAsync(string id, ClaimOptions<Hero>? options = null) => heroes.ClaimOrCreateAsync(id, new(), options);

    private async Task<Hero> StoredAsync(string id) => (await heroes.GetAsync(id)).Value;

    /// <summary>Returns once a transaction has the session. It keeps it until the signal.</summary>
    private async Task<Task> OccupyAsync(Session<Hero> session, Task until, CancellationToken cancel = default)
    {
        var began = Signal();
        var tx = client.TxAsync([session], async tx =>
        {
            tx.Edit(session).Bag.Add("tx");
            began.SetResult(true);
            await until;
        }, cancel);
        await began.Task;
        return tx;
    }

    internal sealed class Hero
    {
        public long Gold;
        public string Name = "";
        public List<string> Bag = [];
    }
}
