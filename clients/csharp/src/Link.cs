using System.Net;
using System.Net.Security;
using System.Runtime.CompilerServices;
using System.Security.Authentication;
using System.Security.Cryptography.X509Certificates;
using System.Text;
using Custody.Wire;

namespace Custody;

/// <summary>Makes calls: it moves to the next instance after a failure, and repeats a request until it has an outcome.</summary>
internal sealed class Link : IDisposable
{
    public const string History = "HistoryService";

    /// <summary>Well within the time for which the server remembers a request ID.</summary>
    public static readonly TimeSpan Remembered = TimeSpan.FromMinutes(10);

    /// <summary>Longer than the server waits for a locked record.</summary>
    public static readonly TimeSpan AttemptTime = TimeSpan.FromSeconds(15);

    /// <summary>The longest that the server waits for a holder to hand over.</summary>
    public static readonly TimeSpan LongestWait = TimeSpan.FromSeconds(30);

    private const string Main = "CustodyService";
    private readonly CustodyOptions options;
    private readonly string[] urls;
    private readonly HttpClient http;
    private readonly CancellationTokenSource closing = new();
    private int current;
    private volatile bool answered;

    public Link(CustodyOptions options)
    {
        this.options = options;
        urls = options.Urls.Select(url => url.TrimEnd('/')).ToArray();
        var handler = new HttpClientHandler { AllowAutoRedirect = false, UseCookies = false };
        if (options.TrustedRoot is { } root)
        {
            handler.ServerCertificateCustomValidationCallback = (_, certificate, chain, errors) =>
                errors == SslPolicyErrors.None || (errors == SslPolicyErrors.RemoteCertificateChainErrors && LeadsTo(root, certificate!, chain));
        }
        http = new(handler) { Timeout = Timeout.InfiniteTimeSpan };
        http.DefaultRequestHeaders.Authorization = new("Bearer", options.Token);
        http.DefaultRequestHeaders.ExpectContinue = false;
    }

    public int Current => Volatile.Read(ref current);

    public static string NewRequestId() => Guid.NewGuid().ToString("N");

    public static CustodyException Closed() => new(ErrorCode.Unavailable, "custody: the client is closed");

    public void Dispose()
    {
        closing.Cancel();
        http.Dispose();
    }

    public void Avoid(int instance) => Interlocked.CompareExchange(ref current, (instance + 1) % urls.Length, instance);

    /// <summary>Makes a call that is safe to repeat, from any thread.</summary>
    public Task<T> CallAsync<T>(string method, object request, CancellationToken cancel, string service = Main) where T : Reply =>
        Task.Run(() => RepeatAsync(() => AttemptAsync<T>(method, request, AttemptTime, cancel, service), options.Patience, cancel), cancel);

    /// <summary>Yields the pages of a listing. The request is made from the previous page, which is an empty one at first.</summary>
    public async IAsyncEnumerable<Page> PagesAsync(string method, Func<Page, object> request, [EnumeratorCancellation] CancellationToken cancel, string service = Main)
    {
        var page = new Page();
        do
        {
            yield return page = await CallAsync<Page>(method, request(page), cancel, service).ConfigureAwait(false);
        }
        while (page.Next != "" || page.NextUs != "0");
    }

    /// <summary>Repeats an attempt for a time, or until <paramref name="hopeless"/> says to stop.</summary>
    public async Task<T> RepeatAsync<T>(Func<Task<T>> attempt, TimeSpan time, CancellationToken cancel, Func<CustodyException, bool>? hopeless = null)
    {
        var start = DateTime.UtcNow; // the wall clock also counts the time for which the machine was suspended
        for (var failures = 0; ; failures++)
        {
            try
            {
                return await attempt();
            }
            catch (CustodyException error) when (error.Repeat && !closing.IsCancellationRequested)
            {
                if (hopeless?.Invoke(error) == true) throw;
                await Task.Delay(Waits.Pause(failures, 500), cancel);
                if (DateTime.UtcNow - start > time) throw;
            }
        }
    }

    /// <summary>Repeats a change until it has an outcome. <see cref="ErrorCode.OutcomeUnknown"/> means that there never will be one.</summary>
    public async Task<T> DecideAsync<T>(Func<Task<T>> attempt, TimeSpan time)
    {
        var doubt = false;
        bool Hopeless(CustodyException _)
        {
            doubt = true;
            return false;
        }
        try
        {
            return await RepeatAsync(attempt, time, default, Hopeless);
        }
        catch (CustodyException cause) when (doubt || cause.Repeat)
        {
            // The refusal of a whole call, for a revoked token say, tells nothing about the attempts before it.
            throw new CustodyException(ErrorCode.OutcomeUnknown, $"custody: the commit was sent and may have happened ({cause.Message})", cause);
        }
    }

    public async Task<T> AttemptAsync<T>(string method, object request, TimeSpan time, CancellationToken cancel, string service = Main) where T : Reply
    {
        if (closing.IsCancellationRequested) throw Closed();
        var instance = Current;
        using var content = new ByteArrayContent(Encode(request));
        content.Headers.ContentType = new("application/json");
        var reply = await PostAsync<T>(new($"{urls[instance]}/custody.v1.{service}/{method}"), content, time, cancel);
        if (reply.Failure is null) return reply.Body!;
        if (reply.Failure.Repeat) Avoid(instance);
        throw reply.Failure;
    }

    private static bool LeadsTo(X509Certificate2 root, X509Certificate2 certificate, X509Chain? offered)
    {
        using var chain = new X509Chain();
        chain.ChainPolicy.RevocationMode = X509RevocationMode.NoCheck;
        chain.ChainPolicy.VerificationFlags = X509VerificationFlags.AllowUnknownCertificateAuthority;
        chain.ChainPolicy.ApplicationPolicy.Add(new("1.3.6.1.5.5.7.3.1")); // for servers
        chain.ChainPolicy.ExtraStore.Add(root);
        if (offered is not null) chain.ChainPolicy.ExtraStore.AddRange(offered.ChainPolicy.ExtraStore);
        return chain.Build(certificate) && chain.ChainElements[chain.ChainElements.Count - 1].Certificate.RawData.SequenceEqual(root.RawData);
    }

    /// <summary>The body has already arrived, so there is nothing to cancel.</summary>
    private static Task<byte[]> ReadAsync(HttpContent content) => content.ReadAsByteArrayAsync();

    private byte[] Encode(object request) => Spelling.Utf8.GetBytes(options.Serializer!.WriteMessage(request));

    /// <summary>Only Custody's own, whole reply ends a request. Anything else may hide a commit that went through.</summary>
    private async Task<(T? Body, CustodyException? Failure)> PostAsync<T>(Uri url, HttpContent content, TimeSpan time, CancellationToken cancel) where T : Reply
    {
        using var limit = CancellationTokenSource.CreateLinkedTokenSource(cancel, closing.Token);
        limit.CancelAfter(time);
        HttpStatusCode status = 0;
        Exception? cause = null;
        try
        {
#if !NET
            // Mono allows two connections to a server by default, and calls that wait would keep the others out.
            var point = ServicePointManager.FindServicePoint(url);
            (point.ConnectionLimit, point.UseNagleAlgorithm) = (int.MaxValue, false);
#endif
            using var response = await http.PostAsync(url, content, limit.Token);
            status = response.StatusCode;
            var body = await ReadAsync(response.Content);
            if (options.Serializer!.ReadMessage<T>(Encoding.UTF8.GetString(body)) is { Complete: true } reply)
            {
                answered = true;
                return (reply, reply.Error?.ToException());
            }
        }
        catch (Exception error)
        {
            cancel.ThrowIfCancellationRequested();
            cause = error;
        }
        var (code, why) = status == 0 ? (ErrorCode.Unavailable, cause?.GetBaseException().Message) : (ErrorCode.Unavailable, $"a reply with the status {(int)status} is not Custody's");
        // Once Custody has answered, such a status comes from a proxy in trouble and not from a wrong URL.
        if (!answered && (int)status is >= 300 and <= 405) code = ErrorCode.Configuration;
        for (var inner = cause; inner is not null; inner = inner.InnerException)
        {
            if (inner is AuthenticationException) (code, why) = (ErrorCode.Configuration, $"TLS failed; check Urls and TrustedRoot: {inner.Message}");
        }
        return (null, new(code, $"custody: no answer from {url.Authority}: {why}", cause) { Repeat = true });
    }
}
