import Foundation

/// Private telemetry for an app. Name telemetry.h as the target's bridging header.
actor Telemetry {
    struct Failure: Error {
        let status: tinyldp_status
    }

    static let shared = Telemetry()

    /// Creates the state. Call it once, at first install.
    func provision(path: String) throws {
        try check(telemetry_provision(path))
    }

    func open(path: String) throws {
        try check(telemetry_open(path))
    }

    /// Noises and queues an emoji. Returns false if the budget is spent.
    func report(emoji: String) throws -> Bool {
        let label = emoji.precomposedStringWithCanonicalMapping
        let status = telemetry_report_emoji(label, label.utf8.count)
        if status == TINYLDP_BUDGET_EXHAUSTED {
            return false
        }
        try check(status)
        return true
    }

    /// Publishes what is queued. `publish` returns once the broker has acknowledged, at QoS 1.
    func flush(publish: (String, Data) async throws -> Void) async throws {
        var topic = [CChar](repeating: 0, count: Int(PLAN_TOPIC_BYTES))
        var frame = [UInt8](repeating: 0, count: Int(PLAN_FRAME_BYTES))
        var bytes = 0
        while true {
            let status = telemetry_next(&topic, &frame, &bytes)
            if status == TINYLDP_EMPTY {
                return
            }
            try check(status)
            try await publish(String(cString: topic), Data(frame.prefix(bytes)))
            try check(telemetry_delivered(frame))
        }
    }

    private func check(_ status: tinyldp_status) throws {
        if status != TINYLDP_OK {
            throw Failure(status: status)
        }
    }
}
